from f2mf_ros.cli.main import main

main()
