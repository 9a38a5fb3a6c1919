# Paper B's λ grid on the septic patients of the PhysioNet 2019 challenge, with raysweep's defaults.
tasks:
  sepsis:
    source: physionet2019
    path: physionet2019/training_setA.tar.gz
temporal:
  lambda_aware: [0, 1, 2, 3, 4, 5]
  lambda_agnostic: [1, 10]
  folds: 5
