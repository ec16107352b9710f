<#
.SYNOPSIS
Installs waystation, or asks before it updates an older one. Then sets up cc-connect, if that is there.
Exits with 0 when all is done, 1 on a failure, and 2 if steps are left to you.
#>
[CmdletBinding()]
param([switch]$DryRun, [switch]$Yes, [string]$Project)

. ([IO.Path]::Combine($PSScriptRoot, 'places.ps1'))

function Get-Release($Text) { if ("$Text" -match '\d+\.\d+\.\d+') { [version]$Matches[0] } }

$present = if (Test-File $Installed) { Get-Release (& $Installed --version) }
$offered = if (Test-File $Shipped) {
    Get-Release (& $Shipped --version)
} elseif (Test-File $Manifest) {
    Get-Release ((Get-Content -LiteralPath $Manifest) -match '^version')
}

$isWanted = $true
if ($present -and $offered -and $present -ge $offered) {
    Write-Host "waystation $present is installed, and $offered is no newer."
    $isWanted = $false
} elseif ($present -and -not $Yes -and -not $DryRun) {
    $isWanted = (Read-Host "Update waystation $present to ${offered}? [y/N]") -match '^\s*y'
}

if ($isWanted) {
    & ([IO.Path]::Combine($PSScriptRoot, 'install.ps1')) -DryRun:$DryRun
    $outcome = $LASTEXITCODE
} else {
    & $Installed setup --yes @(if ($DryRun) { '--dry-run' })
    $outcome = $LASTEXITCODE
}
if ($outcome -eq 1) { exit 1 }

if (Test-File ([IO.Path]::Combine($HOME, '.cc-connect', 'config.toml'))) {
    $program = @($Installed, $Shipped | Where-Object { Test-File $_ })[0]
    if ($program) {
        $flags = @(if ($DryRun) { '--dry-run' }; if ($Yes) { '--yes' }; if ($Project) { "--project=$Project" })
        & $program setup cc-connect @flags
        if ($LASTEXITCODE -ne 0) {
            Write-Host 'To finish, run: waystation setup cc-connect'
            $outcome = 2
        }
    } else {
        Write-Host 'Would then run: waystation setup cc-connect'
    }
}
exit $outcome
