# The paper's method with a longer search:
#   gpsim train store.h5 -o run --config experiments/longer.yaml
preset: paper
population: 300
generations: 40
