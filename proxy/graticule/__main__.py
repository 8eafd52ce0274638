from graticule.cli import main

main()
