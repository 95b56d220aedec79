"""A package, so that test files can share tests.support."""
