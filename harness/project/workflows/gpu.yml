# Builds each image once, runs it on every GPU runner in matrix.yaml, and publishes the tables.
# No pull request triggers this, so no fork's code reaches a GPU runner.
name: GPU matrix

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: gpu-matrix

env:
  HARNESS: HARNESS_REQUIREMENT

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      build: ${{ steps.plan.outputs.build }}
      run: ${{ steps.plan.outputs.run }}
      repro: ${{ steps.plan.outputs.repro }}
      has_run: ${{ steps.plan.outputs.has_run }}
      has_repro: ${{ steps.plan.outputs.has_repro }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$HARNESS"
      - id: plan
        run: gguf-matrix plan --github

  build:
    name: build ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.has_run == 'true'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.build) }}
    runs-on: ubuntu-latest
    timeout-minutes: 300
    env:
      JOB: ${{ toJSON(matrix) }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$HARNESS"
      - run: gguf-matrix build --job "$JOB" --runtime docker --export handover --reports out
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.artifact }}", path: handover, retention-days: 2}
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: "results-${{ matrix.artifact }}", path: out}

  run:
    name: run ${{ matrix.name }}
    needs: [plan, build]
    # One failed build must not hold back the others' runs.
    if: ${{ !cancelled() && needs.plan.outputs.has_run == 'true' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.run) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      JOB: ${{ toJSON(matrix) }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$HARNESS"
      - uses: actions/download-artifact@v4
        with: {name: "${{ matrix.artifact }}", path: handover}
      - run: gguf-matrix run --job "$JOB" --runtime docker --import handover --reports out
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.results }}", path: out}

  repro:
    name: repro ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.has_repro == 'true'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.repro) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    env:
      JOB: ${{ toJSON(matrix) }}
      REPRO: ${{ matrix.repro }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$HARNESS"
      - run: gguf-matrix repro "$REPRO" --job "$JOB" --require-gpu --reports out
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.results }}", path: out}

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
        uses: actions/upload-artifact@v4
        with: {name: results-cpu, path: out}

  merge:
    needs: [build, run, repro, cpu]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 20
    outputs:
      site: ${{ steps.site.outputs.artifact_id }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$HARNESS"
      - uses: actions/download-artifact@v4
        with: {pattern: "results-*", path: workers}
      - run: gguf-matrix merge workers --allow-missing --reports out
      - run: gguf-matrix report --reports out --html site --junit out/junit.xml --summary "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with: {name: merged, path: out}
      - id: site
        uses: actions/upload-pages-artifact@v3
        with: {path: site}
      - run: gguf-matrix diff reports out --allow-missing --summary "$GITHUB_STEP_SUMMARY"

  publish:
    needs: merge
    # A regression fails the merge job, and is all the more worth publishing.
    if: ${{ !cancelled() && needs.merge.outputs.site != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v4
