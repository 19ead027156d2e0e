# The ten runs of RECOD at ImageCLEF 2011:
#   gpsim sweep experiments/modality2011.yaml -o modality2011 --set store=store.h5
# The paper's table of settings is lost, so this grid is ours.
store: ../store.h5
preset: paper
protocol: recod2011
settings:
  mutation: 0.1
grid:
  population: [100, 200, 400]
  generations: [10, 20, 30]
  crossover: [0.7, 0.8, 0.9]
  k: [1, 3, 5, 7]
seeds: [0, 1, 2]
