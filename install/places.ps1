# Where things are, for the other scripts. This is written for Windows PowerShell 5.1 too.
$ErrorActionPreference = 'Stop'

$onWindows = $env:OS -eq 'Windows_NT'
$Name = if ($onWindows) { 'waystation.exe' } else { 'waystation' }
$root = if ($env:WAYSTATION_HOME) { $env:WAYSTATION_HOME } else { [IO.Path]::Combine($HOME, '.waystation') }
$Installed = if ($onWindows) { [IO.Path]::Combine($root, 'bin', $Name) } else { [IO.Path]::Combine($HOME, '.local', 'bin', $Name) }
$Shipped = [IO.Path]::Combine($PSScriptRoot, $Name)
$Source = [IO.Path]::GetDirectoryName($PSScriptRoot)
$Manifest = [IO.Path]::Combine($Source, 'Cargo.toml')

function Test-File($Path) { Test-Path -LiteralPath $Path -PathType Leaf }
