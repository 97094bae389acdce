description: Entries that replace those of the study arena once their fits are shipped
datasets: [oddbench-100, classic-32]
seeds: [42]
protocol: fair
protocols: {oddbench: given}
select: label-free
max_train_rows: 2000
methods:
  icl: {most_datasets: 20}
