# Both papers' experiments with their published methods. docs/methods.md lists what cannot be followed to the letter.
tasks:
  readmission: {source: mimic, cohort: readmission}
  mortality: {source: mimic, cohort: mortality}
  phenotyping: {source: mimic, cohort: phenotyping}
  hip: {source: mimic, cohort: hip}
  knee: {source: mimic, cohort: knee}
notes:
  encoders:
    - {name: bilstm, attention: [additive, logodds, none]}
    - {name: cnn, attention: [additive]}
    - {name: projection, attention: [additive]}
  regression: {penalty: l1, c: 1}
  expect_vectors: true
audit:
  adversary: search
hospital: {patients: 2100}  # stands in when there is no --data
