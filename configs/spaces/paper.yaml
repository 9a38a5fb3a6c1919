# Both papers' experiments with their published methods. docs/methods.md lists what cannot be followed to the letter.
tasks:
  readmission: {source: mimic, cohort: readmission, note_time: charted}
  mortality: {source: mimic, cohort: mortality, note_time: charted}
  phenotyping: {source: mimic, cohort: phenotyping, note_time: charted}
  hip: {source: mimic, cohort: hip, note_time: charted}
  knee: {source: mimic, cohort: knee, note_time: charted}
  sepsis: {source: mimic, cohort: sepsis}
notes:
  tokens: paper
  encoders:
    - {name: bilstm, attention: [additive, logodds, none]}
    - {name: cnn, attention: [additive]}
    - {name: projection, attention: [additive]}
  regression: {penalty: l1, c: 1}
  vectors: null
  expect_vectors: true
audit:
  analyses: [gradient, permutation, logodds, adversary]
  adversary: search
challenge: {models: none}
temporal:
  lambda_aware: [0, 1, 2, 3, 4, 5]
  lambda_agnostic: [1, 10]
  folds: 5
  q: softmax
  recipe: plain
  learning_rate: 0.0005
  batch_size: 10
hospital: {patients: 1950}  # stands in when there is no --data
