# Tests every change. For a tag vX.Y.Z it also builds the installers, and drafts a release with them.
name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/latest/download/latest.json

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, windows-2025, macos-15]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # earlier releases are installed from the history
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libegl1 libxkbcommon0 libdbus-1-3 fonts-dejavu-core
      - run: pip install --constraint packaging/pins/wheels.txt --editable '.[test]' build
      - if: runner.os == 'Windows'
        name: Mend miniupnpc
        working-directory: packaging
        run: pip install pefile && python -c "import windows; windows.mend_miniupnpc()"
      - run: python -m pytest -q -n 3 --dist loadfile
      - if: runner.os == 'Linux'
        run: make lint test-releases
      - run: python -m build
      - if: runner.os != 'Linux'
        run: rm dist/*.tar.gz
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.system }}
          path: dist/

  linux-and-windows:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    strategy:
      matrix:
        include:
          - target: deb
            image: debian:12
          - target: windows
            image: debian:13
            packages: wine wine64 nsis gcc-mingw-w64-x86-64 osslsigncode
    runs-on: ubuntu-24.04
    container: ${{ matrix.image }}
    timeout-minutes: 45
    env:
      PACKAGES: ${{ matrix.packages }}
      PACKAGING_WORK: /work  # Wine refuses a prefix in a folder of another user's
    steps:
      - run: |
          apt-get update
          xargs apt-get install -y --no-install-recommends build-essential ca-certificates bzip2 git python3 <<<"$PACKAGES"
      - uses: actions/checkout@v6
      - if: matrix.target == 'deb'
        run: xargs apt-get install -y --no-install-recommends <packaging/linux/build-packages.txt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          if [ -n "$KEY" ]; then
            export WINDOWS_CERTIFICATE=$RUNNER_TEMP/key.p12
            base64 --decode <<<"$KEY" >"$WINDOWS_CERTIFICATE"
          fi
          make ${{ matrix.target }}
        env:
          KEY: ${{ matrix.target == 'windows' && secrets.WINDOWS_CERTIFICATE || '' }}
          WINDOWS_CERTIFICATE_PASSWORD: ${{ matrix.target == 'windows' && secrets.WINDOWS_CERTIFICATE_PASSWORD || '' }}
          WINDOWS_TIMESTAMP_URL: ${{ vars.WINDOWS_TIMESTAMP_URL }}
          DEB_MAINTAINER: ${{ vars.DEB_MAINTAINER }}
      - if: matrix.target == 'deb'
        run: apt-get install -y --no-install-recommends ./dist/potluck_amd64.deb && potluck bench
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist/

  try-on-windows:
    needs: linux-and-windows
    runs-on: windows-2025
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: windows
      - shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          $folder = "$env:LOCALAPPDATA\Programs\Potluck"
          Start-Process .\Potluck-Setup.exe /S -Wait
          & "$folder\potluck.exe" bench
          & "$folder\potluck.exe" status --discover off
          Start-Process "$folder\uninstall-potluck.exe" /S -Wait
          if (Test-Path $folder) { throw "The uninstaller left $folder" }

  macos:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Take the keys, if there are any
        run: |
          [ -n "$KEY" ] || exit 0
          chain=$RUNNER_TEMP/potluck.keychain-db word=$(uuidgen)
          base64 --decode <<<"$KEY" >"$RUNNER_TEMP/key.p12"
          security create-keychain -p "$word" "$chain"
          security set-keychain-settings "$chain"
          security unlock-keychain -p "$word" "$chain"
          security import "$RUNNER_TEMP/key.p12" -P "$KEY_PASSWORD" -k "$chain" -T /usr/bin/codesign
          security set-key-partition-list -S apple-tool:,apple: -k "$word" "$chain" >/dev/null
          security list-keychains -d user -s "$chain"
          echo "MACOS_IDENTITY=Developer ID Application" >>"$GITHUB_ENV"
        env:
          KEY: ${{ secrets.MACOS_CERTIFICATE }}
          KEY_PASSWORD: ${{ secrets.MACOS_CERTIFICATE_PASSWORD }}
      - run: make dmg
        env:
          APPLE_ID: ${{ secrets.APPLE_ID }}
          APPLE_TEAM_ID: ${{ secrets.APPLE_TEAM_ID }}
          APPLE_APP_PASSWORD: ${{ secrets.APPLE_APP_PASSWORD }}
      - run: |
          hdiutil attach -mountpoint "$RUNNER_TEMP/image" dist/Potluck.dmg
          "$RUNNER_TEMP/image/Potluck.app/Contents/MacOS/potluck" bench
      - uses: actions/upload-artifact@v6
        with:
          name: dmg
          path: dist/

  release:
    if: github.ref_type == 'tag'
    needs: [test, try-on-windows, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: |
          version=${GITHUB_REF_NAME#v}
          ls "potluck_swarm-$version.tar.gz"  # the tag must be the app's version
          page=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/tag/$GITHUB_REF_NAME
          jq -n --arg version "$version" --arg page "$page" '{format: 1, $version, $page}' >latest.json
          sums=$(sha256sum -- *) && echo "$sums" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes --title "Potluck $version" ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
