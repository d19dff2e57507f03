name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p "require('./package.json').version")"
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the programs that sign images in the tests
        shell: bash -el {0}
        run: |
          micromamba create --yes --prefix "$RUNNER_TEMP/signing" --override-channels --channel conda-forge \
            cosign=3.0.4 crane
          echo "$RUNNER_TEMP/signing/bin" >> "$GITHUB_PATH"
      - run: npm ci --ignore-scripts
      - run: npm test
      - run: npm run test:process
      - run: npm run test:package
      - name: Pack the npm tarball
        run: mkdir release && npm pack --pack-destination release
      - name: Build the image, and run it as a Pod would
        run: |
          image="usher:${GITHUB_REF_NAME#v}"
          docker build --tag "$image" .
          docker run --rm --read-only --cap-drop ALL --network none --volume "$PWD/examples:/etc/usher:ro" \
            "$image" handlers --config /etc/usher/usher.yaml
          docker save "$image" | gzip > "release/usher-image-${GITHUB_REF_NAME#v}-linux-amd64.tar.gz"
      - name: List the checksums
        working-directory: release
        run: sha256sum -- *gz > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release

  # Apart, so that no dependency runs beside a token that can write.
  release:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - run: gh release create "$GITHUB_REF_NAME" release/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
