from fieldq_sim.cli import main

main(prog_name="fieldq-sim")
