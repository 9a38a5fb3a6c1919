# Death in hospital from the first 48 hours in intensive care. docs/results.md says where the data comes from.
tasks:
  mortality:
    source: physionet2012
    path: physionet2012/set-a.tar.gz
    outcomes: physionet2012/Outcomes-a.txt
    labels: [In-hospital_death]
series:
  encoders: [gru, retain, transformer]
  attention: [additive, uniform]
  seeds: [0, 1, 2]
  epochs: 20
