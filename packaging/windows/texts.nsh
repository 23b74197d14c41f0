; The Korean is model-written.
!macro Text name english korean
    LangString ${name} ${LANG_ENGLISH} "${english}"
    LangString ${name} ${LANG_KOREAN} "${korean}"
!macroend

!insertmacro Text Welcome \
    "Potluck lets home PCs run large AI models together.$\r$\n$\r$\nIt is installed for you alone, and needs no administrator. It gives nothing of this PC until you agree.$\r$\n$\r$\nIf you have it already, your settings, chats and models are kept." \
    "Potluck은 가정용 PC 여러 대가 큰 AI 모델을 함께 실행하게 해 줍니다.$\r$\n$\r$\n현재 사용자에게만 설치되며 관리자 권한이 필요 없습니다. 동의하기 전에는 이 PC의 어떤 것도 제공하지 않습니다.$\r$\n$\r$\n이미 설치되어 있다면 설정, 대화, 모델은 그대로 유지됩니다."
!insertmacro Text Installed "Potluck is installed" "Potluck을 설치했습니다"
!insertmacro Text Firewall \
    "When Potluck first looks for other PCs, Windows asks whether to allow it through the firewall. Choose Allow.$\r$\n$\r$\nIf you cannot, Potluck still works, but finds fewer PCs." \
    "Potluck이 처음 다른 PC를 찾을 때 Windows가 방화벽 통과를 허용할지 묻습니다. 다른 PC가 이 PC에 연결할 수 있도록 허용을 선택하세요.$\r$\n$\r$\n허용할 수 없어도 Potluck은 작동하지만 찾을 수 있는 PC가 줄어듭니다."
!insertmacro Text Quitting "Asking Potluck to quit" "Potluck을 종료하는 중"
!insertmacro Text StillRunning \
    "Potluck is still running, perhaps in a terminal. Close it, and choose Retry." \
    "Potluck이 아직 실행 중입니다. 터미널에서 실행 중일 수도 있습니다. 종료한 뒤 다시 시도를 선택하세요."
!insertmacro Text TooOld "Potluck needs Windows 10 or later." "Potluck을 사용하려면 Windows 10 이상이 필요합니다."
!insertmacro Text Erase \
    "Also delete your models, chats, settings and keys?$\n$\nThat cannot be undone. If you choose No, they are there again when you next install Potluck." \
    "모델, 대화, 설정, 키도 삭제할까요?$\n$\n삭제하면 되돌릴 수 없습니다. 아니요를 선택하면 다음에 Potluck을 설치할 때 그대로 쓸 수 있습니다."
!insertmacro Text NotAllUndone "Not everything could be removed." "일부 항목을 제거하지 못했습니다."
