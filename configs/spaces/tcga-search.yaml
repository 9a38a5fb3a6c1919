# A search over the projection model's settings, on the task of tcga.yaml.
tasks:
  late_stage:
    source: table
    path: tcga_pathology.csv.gz
    text: text
    labels: [late_stage]
    id: patient_id
    group: patient_id
notes:
  encoders: [projection]
  attention: [additive]
  seeds: [0, 1, 2]
  search:
    trials: 20
    parallel: 2
    ranges:
      learning_rate: {low: 0.0003, high: 0.03}
      weight_decay: {low: 0.000001, high: 0.001}
      embedding_size: [50, 100, 300]
      hidden_size: [64, 128, 256]
challenge: {models: none}
