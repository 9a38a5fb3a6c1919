# The `tcga` task, with its leaderboard checked by planted shortcuts and by remove and retrain.
tasks:
  late_stage:
    path: tcga_pathology.csv.gz
    text: text
    labels: [late_stage]
    id: patient_id
    group: patient_id
    subgroups: [cancer_type]
notes:
  encoders: [projection]
  attention: [additive]
  seeds: [0, 1, 2]
challenge:
  models: none
shortcuts:
  kinds: [single, pair]
retrain:
  encoders: [projection]
  methods: [attention, contribution, gradient, attingrad, loo, random]
