# A small sweep to start from:
#   gpsim sweep experiments/grid.yaml -o sweep --set store=store.h5
store: ../store.h5
preset: paper
grid:
  population: [100, 200]
  generations: [10, 20, 30]
  k: [1, 3, 5]
seeds: [0, 1]
