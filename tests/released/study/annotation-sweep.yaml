store: radiomics.h5
answers: inputs/outcomes.csv
grid: {method: [retrieval, svm-rbf]}
folds: 4
