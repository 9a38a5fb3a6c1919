# The type of cancer, as 22 exclusive classes, from TCGA's pathology reports. docs/results.md says where the data comes from.
tasks:
  cancer_type:
    path: tcga_pathology.csv.gz
    text: text
    classes: cancer_type
    group: patient_id
notes:
  encoders: [projection]
  attention: [additive]
  min_documents: 5
  epochs: 6
challenge:
  models: none
