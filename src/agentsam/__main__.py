from agentsam.cli.main import main

main()
