"""Copies stored fits to TensorBoard or MLflow, each as one run."""
