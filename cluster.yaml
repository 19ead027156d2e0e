# Where `--cluster cluster.yaml` runs work. As it stands, that is this machine. See docs/clusters.md.
kind: local           # Or slurm, pbs, sge or lsf, with the keys below.
# workers: 100        # The most at once. Each has one core.
# cores: 4            # For each batch job,
# memory: 8GB         # with this much memory
# walltime: 02:00:00  # and time. Jobs that run out of time are replaced.
# queue: normal
# account: my-project
# interface: ib0      # A network interface that all nodes have.
# prologue:           # Shell lines to run first in each job.
#   - module load python
