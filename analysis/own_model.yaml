# Audits analysis/own_model.py on CodiEsp's test cases. Its weights are looked for in the working folder.
tasks:
  codiesp:
    path: codiesp.csv.gz
    text: text
    labels: [B99, D49, D64, D72, E11, F17, I10, I96, N28, R06, R10, R11, R19,
             R23, R31, R50, R52, R53, R58, R59, R60, R63, R69, T14, Z79]
    id: case_id
    group: case_id
    split: split
    models: {model: own_model:Coder, weights: coder.safetensors}
