; Installs for one user, without an administrator. packaging/windows.py defines the names in capitals.
Target amd64-unicode
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma
SetCompressorDictSize 32

!include LogicLib.nsh
!include MUI2.nsh
!include WinVer.nsh

!define LISTING "Software\Microsoft\Windows\CurrentVersion\Uninstall\Potluck"
!define LINKS "Software\Classes\potluck"
!define APP "$INSTDIR\potluckw.exe"
!define COMMAND "$INSTDIR\potluck.exe"

Name Potluck
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\Potluck"
InstallDirRegKey HKCU "${LISTING}" InstallLocation
BrandingText "Potluck ${VERSION}"
AllowSkipFiles off
VIProductVersion "${VERSION}.0"
VIAddVersionKey /LANG=0 ProductName Potluck
VIAddVersionKey /LANG=0 FileDescription "Potluck Setup"
VIAddVersionKey /LANG=0 FileVersion "${VERSION}"
VIAddVersionKey /LANG=0 ProductVersion "${VERSION}"
VIAddVersionKey /LANG=0 LegalCopyright "Apache License 2.0"
!ifdef SIGN
    !finalize '"${SIGN}" "%1"' = 0
    !uninstfinalize '"${SIGN}" "%1"' = 0
!endif

!define MUI_ICON "${FROZEN}/potluck.ico"
!define MUI_UNICON "${FROZEN}/potluck.ico"
!define MUI_WELCOMEFINISHPAGE_BITMAP "${FROZEN}/sidebar.bmp"
!define MUI_WELCOMEPAGE_TEXT "$(Welcome)"
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!define MUI_FINISHPAGE_TITLE "$(Installed)"
!define MUI_FINISHPAGE_TEXT "$(Firewall)"
!define MUI_FINISHPAGE_TEXT_LARGE
!define MUI_FINISHPAGE_RUN "${APP}"
!define MUI_FINISHPAGE_NOREBOOTSUPPORT
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English
!insertmacro MUI_LANGUAGE Korean
!include texts.nsh

Var WasRunning

; Sets the error flag if a program of this installation is running, since it cannot then be written to.
!macro CheckIdle
    ClearErrors
    ${If} ${FileExists} "${COMMAND}"
        FileOpen $0 "${COMMAND}" a
        FileClose $0
    ${EndIf}
    ${If} ${FileExists} "${APP}"
        FileOpen $0 "${APP}" a
        FileClose $0
    ${EndIf}
!macroend

; Nothing is killed: the app saves its chats and gives its port back to the router.
!macro QuitOrGiveUp
    ${Do}
        !insertmacro CheckIdle
        ${IfNotThen} ${Errors} ${|} ${ExitDo} ${|}
        StrCpy $WasRunning yes
        DetailPrint "$(Quitting)"
        nsExec::Exec '"${COMMAND}" quit'
        Pop $0
        ${For} $1 1 40
            Sleep 250
            !insertmacro CheckIdle
            ${IfNotThen} ${Errors} ${|} ${ExitFor} ${|}
        ${Next}
        ${If} $1 > 40
        ${AndIf} ${Cmd} `MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "$(StillRunning)" /SD IDCANCEL IDCANCEL`
            Abort
        ${EndIf}
    ${Loop}
!macroend

!macro AnnouncePath
    SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=1000
!macroend

Function .onInit
    ${IfNot} ${AtLeastWin10}
        MessageBox MB_ICONSTOP "$(TooOld)" /SD IDOK
        Abort
    ${EndIf}
FunctionEnd

Section
    !insertmacro QuitOrGiveUp
    RMDir /r "$INSTDIR\_internal"
    SetOutPath "$INSTDIR"
    File /r "${FROZEN}/potluck/*"
    CopyFiles /SILENT "$INSTDIR\_internal\NOTICES.txt" "$INSTDIR"
    ; The folder goes on the PATH, where a plain "uninstall" would be a trap.
    WriteUninstaller "$INSTDIR\uninstall-potluck.exe"
    CreateShortcut "$SMPROGRAMS\Potluck.lnk" "${APP}"

    WriteRegStr HKCU "${LINKS}" "" "URL:Potluck invite"
    WriteRegStr HKCU "${LINKS}" "URL Protocol" ""
    WriteRegStr HKCU "${LINKS}\DefaultIcon" "" "${APP},0"
    WriteRegStr HKCU "${LINKS}\shell\open\command" "" '"${APP}" "%1"'

    WriteRegStr HKCU "${LISTING}" DisplayName Potluck
    WriteRegStr HKCU "${LISTING}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${LISTING}" DisplayIcon "${APP},0"
    WriteRegStr HKCU "${LISTING}" Publisher Potluck
    WriteRegStr HKCU "${LISTING}" InstallLocation "$INSTDIR"
    WriteRegStr HKCU "${LISTING}" UninstallString '"$INSTDIR\uninstall-potluck.exe"'
    WriteRegStr HKCU "${LISTING}" QuietUninstallString '"$INSTDIR\uninstall-potluck.exe" /S'
    WriteRegDWORD HKCU "${LISTING}" EstimatedSize ${KILOBYTES}
    WriteRegDWORD HKCU "${LISTING}" NoModify 1
    WriteRegDWORD HKCU "${LISTING}" NoRepair 1

    ; The app changes the PATH itself, since NSIS would cut a long one short.
    nsExec::ExecToLog '"${COMMAND}" register'
    Pop $0
    !insertmacro AnnouncePath
    ${If} ${Silent}
    ${AndIf} $WasRunning == yes
        Exec '"${APP}" --background'
    ${EndIf}
SectionEnd

Section Uninstall
    !insertmacro QuitOrGiveUp
    StrCpy $2 ""
    ${If} ${Cmd} `MessageBox MB_YESNO|MB_ICONQUESTION|MB_DEFBUTTON2 "$(Erase)" /SD IDNO IDYES`
        StrCpy $2 --erase
    ${EndIf}
    nsExec::ExecToStack '"${COMMAND}" uninstall $2'
    Pop $0
    Pop $1
    ${If} $0 != 0
        MessageBox MB_ICONEXCLAMATION "$(NotAllUndone)$\n$\n$1" /SD IDOK
    ${EndIf}
    !insertmacro AnnouncePath
    DeleteRegValue HKCU "Software\Microsoft\Windows\CurrentVersion\Run" Potluck  ; even if the app is damaged
    DeleteRegKey HKCU "${LINKS}"
    DeleteRegKey HKCU "${LISTING}"
    Delete "$SMPROGRAMS\Potluck.lnk"
    RMDir /r "$INSTDIR\_internal"
    Delete "${APP}"
    Delete "${COMMAND}"
    Delete "$INSTDIR\NOTICES.txt"
    Delete "$INSTDIR\uninstall-potluck.exe"
    RMDir "$INSTDIR"
SectionEnd
