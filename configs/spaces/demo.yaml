# A little of everything, in minutes on a laptop.
tasks:
  readmission: {source: mimic, cohort: readmission}
  phenotyping: {source: mimic, cohort: phenotyping}
  sepsis: {source: mimic, cohort: sepsis}
notes:
  encoders:
    - {name: bilstm, attention: [additive]}
    - {name: cnn, attention: [additive]}
    - projection
  attention: [additive, logodds, uniform]
  seeds: [0, 1]
  embedding_size: 48
  hidden_size: 64
  attention_size: 32
  learning_rate: 0.01
challenge:
  encoders: [projection]
temporal:
  lambda_aware: [0, 1]
  lambda_agnostic: [1]
  folds: 2
  batch_size: 16
  learning_rate: 0.01
hospital: {patients: 4500}  # stands in when there is no --data
