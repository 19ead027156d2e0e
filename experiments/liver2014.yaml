# The eight runs of BMET at ImageCLEF 2014: four methods on two feature sets.
#   gpsim sweep experiments/liver2014.yaml -o liver2014 --set store=cases.h5 --set answers=answers.csv
# Add --set questions=questions.csv for a question file.
store: ../cases.h5
answers: ../answers.csv
protocol: bmet2014
grid:
  method: [svm-linear, svm-rbf, retrieval, retrieval-select]
  feature_set: [1, 2]
folds: 10
