# A frozen transformer with attention per label, on CodiEsp's 25 commonest codes and its own split.
tasks:
  codiesp:
    path: codiesp.csv.gz
    text: text
    labels: [B99, D49, D64, D72, E11, F17, I10, I96, N28, R06, R10, R11, R19,
             R23, R31, R50, R52, R53, R58, R59, R60, R63, R69, T14, Z79]
    id: case_id
    group: case_id
    split: split
notes:
  encoders: [{transformer: sentence-transformers/all-MiniLM-L6-v2, frozen: true}]
  attention: [labelwise, uniform]
  epochs: 15
  batch_size: 16
  learning_rate: 0.003
  min_documents: 5
challenge:
  models: none
audit:
  sample: 60
  sample_labels: 3
