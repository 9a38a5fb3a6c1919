# The 25 commonest ICD-10 codes of CodiEsp's clinical cases, on the corpus's own split.
tasks:
  codiesp:
    source: table
    path: codiesp.csv.gz
    text: text
    labels: [B99, D49, D64, D72, E11, F17, I10, I96, N28, R06, R10, R11, R19,
             R23, R31, R50, R52, R53, R58, R59, R60, R63, R69, T14, Z79]
    id: case_id
    group: case_id
    split: split
notes:
  encoders: [projection]
  attention: [additive, labelwise, logodds, uniform]
  seeds: [0, 1, 2]
  epochs: 15
  batch_size: 16
  min_documents: 5
audit:
  sample_labels: 25
