"""One file for each test runner: how it is made to report, and to run chosen tests."""
