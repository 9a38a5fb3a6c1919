# One task from cohort to verdict, for a hospital of MIMIC's size. docs/results.md has the commands.
tasks:
  readmission: {source: mimic, cohort: readmission}
notes:
  encoders: [projection]
  attention: [additive]
challenge: {models: none}
