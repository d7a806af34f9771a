# Runs the CPU cells on GitHub's own runners, which is safe for pull requests from forks.
name: CPU cells

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  HARNESS: HARNESS_REQUIREMENT

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$HARNESS"
      - run: gguf-matrix run cuda=cpu --reports out
      - if: always()
        run: gguf-matrix report --reports out --junit out/junit.xml --summary "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: results-cpu, path: out}
