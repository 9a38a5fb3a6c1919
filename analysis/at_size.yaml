# One task from cohort to verdict, for a hospital of MIMIC's size. docs/results.md has the commands.
tasks:
  readmission: {source: mimic, cohort: readmission}
notes:
  encoders: [projection]
  attention: [additive]
  regression: {c: 0.5}  # with less of a penalty, liblinear stalls on the filler words that nearly every note has
challenge: {models: none}
