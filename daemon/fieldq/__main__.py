from fieldq.cli import main

main(prog_name="fieldq")
