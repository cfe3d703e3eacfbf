from offpac.cli.main import main

main()
