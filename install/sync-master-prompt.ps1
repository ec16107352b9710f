<#
.SYNOPSIS
Replaces the master prompt in cc-connect's config with the current one, which `waystation master-prompt` prints.
#>
[CmdletBinding()]
param([switch]$DryRun, [switch]$Yes, [string]$Project)

. ([IO.Path]::Combine($PSScriptRoot, 'places.ps1'))

$onPath = Get-Command waystation -CommandType Application -ErrorAction Ignore | ForEach-Object Source
$program = @(@($Installed) + @($onPath) + @($Shipped) | Where-Object { $_ -and (Test-File $_) })[0]
if (-not $program) {
    [Console]::Error.WriteLine('error: waystation is not installed; run setup.ps1 first')
    exit 1
}
$flags = @(if ($DryRun) { '--dry-run' }; if ($Yes) { '--yes' }; if ($Project) { "--project=$Project" })
& $program setup cc-connect --sync-prompt @flags
exit $LASTEXITCODE
