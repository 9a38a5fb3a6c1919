# A little of everything, in minutes on a laptop.
tasks:
  readmission: {source: mimic, cohort: readmission}
  phenotyping: {source: mimic, cohort: phenotyping}
  sepsis: {source: mimic, cohort: sepsis}
notes:
  encoders:
    - {name: bilstm, epochs: 4, attention: [additive]}
    - {name: cnn, epochs: 4, attention: [additive, uniform]}
    - projection
  attention: [additive, logodds, uniform]
  seeds: [0, 1]
  embedding_size: 32
  hidden_size: 32
  attention_size: 16
  learning_rate: 0.02
  regression: {c: [1, 4]}
audit:
  sample: 100
  sample_labels: 1
  integration_steps: 8
challenge:
  encoders: [projection]
  lambda_adversary: [0, 0.001, 0.005]
temporal:
  lambda_aware: [0, 1]
  lambda_agnostic: [1]
  folds: 2
  epochs: 10
  batch_size: 16
  learning_rate: 0.01
hospital: {patients: 3600}  # stands in when there is no --data
