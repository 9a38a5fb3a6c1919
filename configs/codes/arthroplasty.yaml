# Hip and knee replacement, after the CMS complication measure (CBE 1550). The exclusions and diagnoses have not been
# checked against CMS's own tables, and the ICD-10 diagnoses are approximate equivalents of the ICD-9 ones.
# docs/data.md explains how codes match, and how to use a file of your own.

# A sixth character of E is a spacer, and L, M and N are partial knees.
hip_procedure:
  icd9: 8151
  icd10: 0SR9 0SRB -?????E -?????L -?????M -?????N
knee_procedure:
  icd9: 8154
  icd10: 0SRC 0SRD -?????E -?????L -?????M -?????N

# Partial replacement, revision, resurfacing and removal of an implant.
excluded_procedures:
  icd9: 8152 8153 8155 8159 0070 0071 0072 0073 0080 0081 0082 0083 0084 0085 0086 0087 8005 8006 8009
  icd10: 0SRA 0SRE 0SRR 0SRS 0SRT 0SRU 0SRV 0SRW 0SP9 0SPB 0SPC 0SPD 0SW9 0SWB 0SWC 0SWD
# Fractures of the hip, pelvis or femur, and bone cancer.
excluded_diagnoses:
  icd9: 808 820 821 73314 73315 1706 1707 1709 1985
  icd10: S32 S72 C402 C414 C795
# Mechanical complications of an earlier implant.
excluded_first_diagnoses:
  icd9: 99640 99641 99642 99644 99647 99649
  icd10: T840 M970 M971 M979

# A line each: infarction; pneumonia; sepsis or shock; bleeding at the site; embolism; mechanical; infection.
complications:
  icd9:
    410 -410?2
    480 481 482 483 485 486 4870 5070
    038 78552 78559 7907 99591 99592 9980
    9981 71910 71915 71916
    4151
    99640 99641 99642 99644 99647 99649
    9983 9985 9986 99883 99666 99667
  icd10:
    I21 I22
    J12 J13 J14 J15 J16 J18 J690
    A40 A41 R652 R571 R578 R7881 T811
    M9683 M9684 L762 L763 M2505 M2506
    I26
    T840 M970 M971 M979
    T813 T814 T845 T846 T847
