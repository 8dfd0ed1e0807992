"""What container runtimes and log stores put round each line that a program prints."""
