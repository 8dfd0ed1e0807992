from agentrr_cli.launch import launch

if __name__ == "__main__":
    launch()
