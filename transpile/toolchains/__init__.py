"""Other people's compilers and drivers: fetching them, finding them, and running them safely."""
