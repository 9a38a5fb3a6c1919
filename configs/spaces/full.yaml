# Every task, encoder, attention type and λ, with three seeds, every audit, and raysweep's defaults.
tasks:
  readmission: {source: mimic, cohort: readmission}
  mortality: {source: mimic, cohort: mortality}
  phenotyping: {source: mimic, cohort: phenotyping}
  hip: {source: mimic, cohort: hip}
  knee: {source: mimic, cohort: knee}
  sepsis: {source: mimic, cohort: sepsis}
notes:
  encoders: [bilstm, cnn, projection]
  attention: [additive, dot, logodds, uniform, none]
  seeds: [0, 1, 2]
temporal:
  lambda_aware: [0, 1, 2, 3, 4, 5]
  lambda_agnostic: [1, 10]
  folds: 5
hospital: {patients: 1950}  # stands in when there is no --data
