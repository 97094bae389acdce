"""The catalogue's datasets whose test labels shaped AutoMCM and the blends, and so flatter their results.

They are two in every three of `oddbench-100` and of `classic-32`, in alphabetical order, and nslkdd.
docs/automcm.md and docs/tuning.md say what was tried on them.
"""

DEVELOPED_ON = frozenset({
    "AndroidMalwareDetection", "AquaticMacroInverts", "AtomicProperties", "BatteryDeviceAnomaly",
    "BioParamClass", "BlablacarTrips", "BugReportNgramIDF", "BugSeverity", "BusStopPrior", "BusTracking",
    "ChemicalReactionAnalysis", "CodeBugs", "CodeSurvival", "CometAnomaly", "CorporateBondDefault",
    "CovidTestingData", "DeliveryService", "DialogueIllocution", "DndRaceAnomalies", "DoctorVisits",
    "EcoregionSoil", "ElectrocaloricAnomalies", "EnvironmentalAnomalies", "EnvironmentalConcernSurvey",
    "FishingCommunity", "FMCGSales", "FootballMovement", "GeneticAnalysis", "GitHubPullRequestMetrics",
    "HatPricingRatings", "HomicideCircumstance", "HospitalBedUsage", "HospitalReadmissions",
    "HurricaneTracks", "InsuranceClaims", "KidneyTransplants", "LandVote", "LegalEducation",
    "MaritimeSafety", "MaterialDefect", "MedicalBilling", "MedicalClaimsAnomalies", "MoldProcess",
    "MusicFamiliarity", "NetworkLatency", "NetworkStatus", "OnlineLearningOutcomes", "PatientHealth",
    "PoliticalInterestMisinformation", "ProteinSequenceDiversity", "PsychologicalTrialValidity",
    "QuantumJobStatus", "SalesFraudDetection", "SatelliteAnomaly", "SoftwareQualityMetrics",
    "SoilComposition", "StockSymbolAnomaly", "StreamMonitoring", "TelecomMarketing", "TextMessageSpam",
    "TorontoPoliceContacts", "ToxicLanguage", "UsageFrequency", "UserActivityLog", "ViralInfection",
    "WaterQualityComplaints", "WindFarmLayout", "annthyroid", "arrhythmia", "campaign", "cardio", "cover",
    "donors", "hepatitis", "http", "letter", "magic-gamma", "musk", "optdigits", "pima", "satellite",
    "shuttle", "skin", "stamps", "thyroid", "wbc", "wbc-adbench", "wine", "wpbc", "nslkdd",
})  # fmt: skip
