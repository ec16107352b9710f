' waystation-managed-launcher: opens the viewer with no console. What it says goes to ws-view.log in TEMP.
Set shell = CreateObject("WScript.Shell")
' The shell reads this variable after it has parsed the line, so no character of a path means anything to it.
shell.Environment("Process")("WAYSTATION_VIEW") = {{command}}
shell.Run "cmd /d /v:on /c !WAYSTATION_VIEW! >>""!TEMP!\ws-view.log"" 2>&1", 0, False
