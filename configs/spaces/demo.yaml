# A little of everything, in minutes on a laptop.
tasks:
  readmission: {source: mimic, cohort: readmission}
  phenotyping: {source: mimic, cohort: phenotyping}
notes:
  encoders:
    - {name: bilstm, attention: [additive]}
    - {name: cnn, attention: [additive]}
    - projection
  attention: [additive, logodds, uniform]
  embedding_size: 48
  hidden_size: 64
  attention_size: 32
  learning_rate: 0.01
hospital: {patients: 2100}  # stands in when there is no --data
