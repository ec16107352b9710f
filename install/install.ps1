<#
.SYNOPSIS
Puts waystation in ~\.waystation\bin and on your PATH, then runs `waystation setup` and `waystation doctor`.
It takes the program that lies beside it, as in a release, and otherwise builds one.
#>
[CmdletBinding()]
param([switch]$DryRun, [switch]$Uninstall)

. ([IO.Path]::Combine($PSScriptRoot, 'places.ps1'))
$flags = @(if ($DryRun) { '--dry-run' })
$program = $Shipped

if ($Uninstall) {
    if (Test-File $Installed) {
        $program = $Installed
    } elseif (-not (Test-File $program)) {
        Write-Host "$Installed is not there. If waystation is elsewhere, run: waystation uninstall"
        exit 0
    }
    & $program uninstall @flags
    exit $LASTEXITCODE
}

if (-not (Test-File $program)) {
    if (-not (Test-File $Manifest) -or -not (Get-Command cargo -ErrorAction Ignore)) {
        [Console]::Error.WriteLine("error: $program is not there, and building it needs the source and cargo (https://rustup.rs)")
        exit 1
    }
    if ($DryRun) {
        Write-Host "Would build waystation, put it at $Installed, and run its setup and doctor."
        exit 0
    }
    $target = if ($env:CARGO_TARGET_DIR) { $env:CARGO_TARGET_DIR } else { [IO.Path]::Combine($Source, 'target') }
    cargo build --release --locked --manifest-path $Manifest --target-dir $target
    if ($LASTEXITCODE -ne 0) { exit 1 }
    $program = [IO.Path]::Combine($target, 'release', $Name)
}

& $program install @flags
exit $LASTEXITCODE
