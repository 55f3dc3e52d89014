name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [test, e2e]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install torch for CPUs, since PyPI's brings several GB of CUDA
        run: |
          python -m venv .venv
          .venv/bin/pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
      - run: make setup
      - if: matrix.target == 'test'
        run: make test
      - if: matrix.target == 'e2e'
        run: sudo make e2e

  images:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {image: operator, platforms: "linux/amd64,linux/arm64"}
          - {image: engine-cpu, platforms: "linux/amd64,linux/arm64"}
          - {image: engine-cuda, platforms: linux/amd64}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Make room for CUDA
        if: matrix.image == 'engine-cuda'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build and push
        env:
          IMAGE: ${{ matrix.image }}
          PLATFORMS: ${{ matrix.platforms }}
        run: |
          docker buildx build --push --platform "$PLATFORMS" --file "images/$IMAGE.Dockerfile" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}/$IMAGE:${GITHUB_REF_NAME#v}" .

  chart:
    needs: images
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - name: Package and push
        env:
          TOKEN: ${{ github.token }}
        run: |
          registry="ghcr.io/${GITHUB_REPOSITORY,,}"
          version="${GITHUB_REF_NAME#v}"
          sed -i "s|registry: localhost/clearance|registry: $registry|" charts/clearance/values.yaml
          helm package charts/clearance --version "$version" --app-version "$version"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm push "clearance-$version.tgz" "oci://$registry/charts"
