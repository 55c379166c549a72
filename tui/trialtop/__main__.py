from trialtop.cli.main import main

main()
