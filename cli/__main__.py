from lassoflow.cli.main import main

main()
