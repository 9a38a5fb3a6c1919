# The hourly variables: item ids in chartevents (chart), labevents (lab) and outputevents (output), after
# MIT-LCP/mimic-code and MIMIC_Extract. After conversion, a value is kept if it is at least `min` (else above 0) and at
# most `max` or under `below`. `typical` is used by the synthetic hospital alone.
resp_rate: {chart: [615, 618, 220210, 224690], below: 70, typical: 19}
spo2: {chart: [646, 220277], max: 100, typical: 98}
temperature: {chart: [676, 678, 223761, 223762], convert: celsius, min: 26, max: 45, typical: 37}
gcs_eye: {chart: [184, 220739], min: 1, max: 4, typical: 4}
gcs_verbal: {chart: [723, 223900], min: 1, max: 5, typical: 4}
gcs_motor: {chart: [454, 223901], min: 1, max: 6, typical: 6}
heart_rate: {chart: [211, 220045], below: 300, typical: 86}
sbp: {chart: [51, 442, 455, 6701, 220050, 220179, 225309], max: 375, typical: 118}
dbp: {chart: [8368, 8440, 8441, 8555, 220051, 220180, 225310], below: 300, typical: 59}
map: {chart: [52, 443, 456, 6702, 220052, 220181, 225312], below: 300, typical: 77}
fio2: {chart: [190, 3420, 3422, 223835], lab: [50816], convert: fraction, min: 0.2, max: 1, typical: 0.21}
po2: {lab: [50821], max: 700, typical: 112}
ph: {lab: [50820], min: 6.3, max: 8.4, typical: 7.4}
pco2: {lab: [50818], max: 200, typical: 40}
base_excess: {lab: [50802], min: -50, max: 50, typical: 0}
bicarbonate: {lab: [50882], max: 60, typical: 25}
lactate: {lab: [50813], max: 30, typical: 1.8}
creatinine: {lab: [50912], max: 60, typical: 1}
bun: {lab: [51006], max: 250, typical: 23}
urine_output:
  output: [40055, 40056, 40057, 40069, 40085, 40086, 40094, 40096, 40405, 40428, 40473, 40651, 40715, 43175,
           226557, 226558, 226559, 226560, 226561, 226563, 226564, 226565, 226567, 226584, 227489]
  subtract: [227488]  # irrigant going in
  min: 0
  below: 5000
  typical: 80
sodium: {lab: [50983, 50824], min: 50, max: 225, typical: 142}
potassium: {lab: [50971, 50822], max: 12, typical: 4.1}
chloride: {lab: [50902, 50806], min: 50, max: 175, typical: 104}
calcium: {lab: [50893], max: 30, typical: 8.4}
magnesium: {lab: [50960], max: 20, typical: 2}
phosphate: {lab: [50970], max: 20, typical: 3.4}
glucose: {chart: [807, 811, 1529, 3744, 3745, 220621, 225664, 226537], lab: [50931, 50809], max: 2000, typical: 128}
bilirubin: {lab: [50885], max: 60, typical: 0.9}
ast: {lab: [50878], max: 20000, typical: 40}
alt: {lab: [50861], max: 10000, typical: 34}
albumin: {lab: [50862], max: 6, typical: 3.1}
hemoglobin: {lab: [51222, 50811], max: 25, typical: 10.2}
hematocrit: {lab: [51221, 50810], max: 75, typical: 30.2}
wbc: {lab: [51301, 51300], max: 1000, typical: 9.9}
platelets: {lab: [51265], max: 2000, typical: 208}
inr: {lab: [51237], max: 50, typical: 1.3}
ptt: {lab: [51275], max: 150, typical: 34.4}
