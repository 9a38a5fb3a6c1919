# Cancer stage (AJCC III/IV against I/II) from TCGA's pathology reports. docs/results.md says where the data comes from.
tasks:
  late_stage:
    source: table
    path: tcga_pathology.csv.gz
    text: text
    labels: [late_stage]
    id: patient_id
    group: patient_id
    subgroups: [cancer_type]
notes:
  encoders:
    - {name: bilstm, epochs: 4, attention: [additive, uniform]}
    - {name: cnn, epochs: 4, attention: [additive, uniform]}
    - projection
  attention: [additive, logodds, uniform]
  seeds: [0, 1, 2]
challenge:
  encoders: [projection]
