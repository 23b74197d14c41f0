<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE TS>
<TS version="2.1" language="ko">
<context>
    <name></name>
    <message>
        <source>&amp;Add by address…</source>
        <translation>주소로 추가(&amp;A)…</translation>
    </message>
    <message>
        <source>&amp;Agree</source>
        <translation>동의(&amp;A)</translation>
    </message>
    <message>
        <source>&amp;Back</source>
        <translation>뒤로(&amp;B)</translation>
    </message>
    <message>
        <source>&amp;Contribute</source>
        <translation>기여하기(&amp;C)</translation>
    </message>
    <message>
        <source>&amp;Contribute part of this PC</source>
        <translation>이 PC의 일부를 기여하기(&amp;C)</translation>
    </message>
    <message>
        <source>&amp;Contribute this PC&apos;s spare RAM</source>
        <translation>이 PC의 남는 RAM 기여하기(&amp;C)</translation>
    </message>
    <message>
        <source>&amp;Copy</source>
        <translation>복사(&amp;C)</translation>
    </message>
    <message>
        <source>&amp;Disk to give</source>
        <translation>제공할 디스크(&amp;D)</translation>
    </message>
    <message>
        <source>&amp;Download the model and run it here</source>
        <translation>모델을 다운로드해 이 PC에서 실행(&amp;D)</translation>
    </message>
    <message>
        <source>&amp;Download {size}</source>
        <translation>{size} 다운로드(&amp;D)</translation>
    </message>
    <message>
        <source>&amp;Friends by invite</source>
        <translation>초대한 친구(&amp;F)</translation>
    </message>
    <message>
        <source>&amp;Graphics card memory to give</source>
        <translation>내어 줄 그래픽 카드 메모리(&amp;G)</translation>
    </message>
    <message>
        <source>&amp;Guess ahead, so that the same replies come faster</source>
        <translation>미리 추측하여 같은 답변을 더 빠르게 받기(&amp;G)</translation>
    </message>
    <message>
        <source>&amp;Invite…</source>
        <translation>초대(&amp;I)…</translation>
    </message>
    <message>
        <source>&amp;Join</source>
        <translation>참여(&amp;J)</translation>
    </message>
    <message>
        <source>&amp;Join…</source>
        <translation>참여(&amp;J)…</translation>
    </message>
    <message>
        <source>&amp;Later</source>
        <translation>나중에(&amp;L)</translation>
    </message>
    <message>
        <source>&amp;Make an invite</source>
        <translation>초대장 만들기(&amp;M)</translation>
    </message>
    <message>
        <source>&amp;New chat</source>
        <translation>새 대화(&amp;N)</translation>
    </message>
    <message>
        <source>&amp;Next</source>
        <translation>다음(&amp;N)</translation>
    </message>
    <message>
        <source>&amp;Options</source>
        <translation>옵션(&amp;O)</translation>
    </message>
    <message>
        <source>&amp;Pause for an hour</source>
        <translation>1시간 일시 중지(&amp;P)</translation>
    </message>
    <message>
        <source>&amp;Quit</source>
        <translation>종료(&amp;Q)</translation>
    </message>
    <message>
        <source>&amp;RAM and disk</source>
        <translation>RAM과 디스크(&amp;R)</translation>
    </message>
    <message>
        <source>&amp;RAM to give</source>
        <translation>제공할 RAM(&amp;R)</translation>
    </message>
    <message>
        <source>&amp;Run it on this PC alone</source>
        <translation>이 PC에서만 실행(&amp;R)</translation>
    </message>
    <message>
        <source>&amp;Run this on our PCs</source>
        <translation>우리 PC들에서 실행(&amp;R)</translation>
    </message>
    <message>
        <source>&amp;Save</source>
        <translation>저장(&amp;S)</translation>
    </message>
    <message>
        <source>&amp;Search</source>
        <translation>검색(&amp;S)</translation>
    </message>
    <message>
        <source>&amp;Send</source>
        <translation>보내기(&amp;S)</translation>
    </message>
    <message>
        <source>&amp;Settings</source>
        <translation>설정(&amp;S)</translation>
    </message>
    <message>
        <source>&amp;Start chatting</source>
        <translation>대화 시작(&amp;S)</translation>
    </message>
    <message>
        <source>&amp;Stop</source>
        <translation>중지(&amp;S)</translation>
    </message>
    <message>
        <source>&amp;Stop waiting</source>
        <translation>그만 기다리기(&amp;S)</translation>
    </message>
    <message>
        <source>&amp;Try again</source>
        <translation>다시 시도(&amp;T)</translation>
    </message>
    <message>
        <source>&amp;Use other PCs</source>
        <translation>다른 PC 사용(&amp;U)</translation>
    </message>
    <message>
        <source>1 PC</source>
        <translation>1대</translation>
    </message>
    <message>
        <source>2 PCs</source>
        <translation>2대</translation>
    </message>
    <message>
        <source>3 or more</source>
        <translation>3대 이상</translation>
    </message>
    <message>
        <source>A PC or graphics card that helped with this reply has since given a wrong result.</source>
        <translation>이 답변을 도운 PC 또는 그래픽 카드가 이후에 틀린 결과를 냈습니다.</translation>
    </message>
    <message>
        <source>A PC that runs whole layers of the model sees every word of the chat, and keeps the chat in its memory for up to ten minutes.</source>
        <translation>모델의 레이어를 통째로 실행하는 PC는 대화의 모든 단어를 보며, 대화를 최대 10분 동안 메모리에 보관합니다.</translation>
    </message>
    <message>
        <source>A Vulkan driver crashed as it started, so no graphics card is used.</source>
        <translation>Vulkan 드라이버가 시작하다가 비정상 종료되어 그래픽 카드를 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>A model is being downloaded or used. Move the folder when that has finished.</source>
        <translation>모델을 다운로드하거나 사용하는 중입니다. 끝난 뒤에 폴더를 옮기세요.</translation>
    </message>
    <message>
        <source>A model is made of experts: each is a cell here, and each row is a layer.</source>
        <translation>모델은 전문가들로 이루어집니다. 한 칸이 전문가 하나, 한 줄이 레이어 하나입니다.</translation>
    </message>
    <message>
        <source>A report has the versions, this PC&apos;s hardware and settings, a check of the network, and the logs. It has no keys, invites or text of your chats, and Potluck sends it nowhere.</source>
        <translation>보고서에는 버전, 이 PC의 하드웨어와 설정, 네트워크 점검 결과, 로그가 담깁니다. 키, 초대 링크, 대화 내용은 담기지 않으며 Potluck은 보고서를 어디에도 보내지 않습니다.</translation>
    </message>
    <message>
        <source>A wrong result has been found, so earlier replies from the same source may be wrong too. They are marked. Chats to look through: {count}.</source>
        <translation>틀린 결과가 발견되어, 같은 곳에서 계산한 이전 답변도 틀렸을 수 있습니다. 해당 답변에 표시해 두었습니다. 살펴볼 대화: {count}개.</translation>
    </message>
    <message>
        <source>Add</source>
        <translation>추가</translation>
    </message>
    <message>
        <source>Add PCs by address</source>
        <translation>주소로 PC 추가</translation>
    </message>
    <message>
        <source>Add a &amp;GGUF file…</source>
        <translation>GGUF 파일 추가(&amp;G)…</translation>
    </message>
    <message>
        <source>Add a &amp;PC…</source>
        <translation>PC 추가(&amp;P)…</translation>
    </message>
    <message>
        <source>Add a &amp;folder…</source>
        <translation>폴더 추가(&amp;F)…</translation>
    </message>
    <message>
        <source>Add a PC</source>
        <translation>PC 추가</translation>
    </message>
    <message>
        <source>Add a PC to run larger models</source>
        <translation>PC를 추가하면 더 큰 모델을 실행할 수 있습니다</translation>
    </message>
    <message>
        <source>Add from this &amp;disk…</source>
        <translation>이 디스크에서 추가(&amp;D)…</translation>
    </message>
    <message>
        <source>Add the PCs that Potluck does not find by itself. Put commas between their addresses.</source>
        <translation>Potluck이 자동으로 찾지 못하는 PC를 추가하세요. 주소는 쉼표로 구분합니다.</translation>
    </message>
    <message>
        <source>Add them to {file}.</source>
        <translation>{file}에 추가하세요.</translation>
    </message>
    <message>
        <source>Add them to “docker run”. On Linux, a container also needs the home network switched on.</source>
        <translation>“docker run”에 추가하세요. Linux의 컨테이너에는 홈 네트워크 제공도 켜야 합니다.</translation>
    </message>
    <message>
        <source>Added</source>
        <translation>추가됨</translation>
    </message>
    <message>
        <source>Address</source>
        <translation>주소</translation>
    </message>
    <message>
        <source>Addresses</source>
        <translation>주소</translation>
    </message>
    <message>
        <source>Agree only if you trust everyone on this network.</source>
        <translation>이 네트워크의 모든 사람을 믿을 수 있을 때만 동의하세요.</translation>
    </message>
    <message>
        <source>All</source>
        <translation>전체</translation>
    </message>
    <message>
        <source>Allow Potluck…</source>
        <translation>Potluck 허용…</translation>
    </message>
    <message>
        <source>Already in other programs</source>
        <translation>다른 프로그램에 이미 있는 모델</translation>
    </message>
    <message>
        <source>Also reach friends over the internet</source>
        <translation>인터넷으로도 친구와 연결</translation>
    </message>
    <message>
        <source>Also serve my home &amp;network</source>
        <translation>홈 네트워크에도 제공(&amp;N)</translation>
    </message>
    <message>
        <source>Always take part</source>
        <translation>항상 참여</translation>
    </message>
    <message>
        <source>An empty folder for the models</source>
        <translation>모델을 보관할 빈 폴더</translation>
    </message>
    <message>
        <source>Another release of Potluck is running on this PC. Quit it, or restart the PC.</source>
        <translation>이 PC에서 다른 버전의 Potluck이 실행 중입니다. 종료하거나 PC를 다시 시작하세요.</translation>
    </message>
    <message>
        <source>Any program that can talk to OpenAI, Anthropic or Ollama works with this address and key. Its chats go to other PCs only if you have ticked “Do not ask again” for those PCs.</source>
        <translation>OpenAI, Anthropic 또는 Ollama와 통신할 수 있는 프로그램은 모두 이 주소와 키로 작동합니다. 그 채팅은 “다시 묻지 않기”를 선택한 PC에만 전달됩니다.</translation>
    </message>
    <message>
        <source>Anyone who runs Potluck.</source>
        <translation>Potluck을 쓰는 누구나 참여합니다.</translation>
    </message>
    <message>
        <source>Ask me</source>
        <translation>나에게 묻기</translation>
    </message>
    <message>
        <source>Attach</source>
        <translation>첨부</translation>
    </message>
    <message>
        <source>Attach files</source>
        <translation>파일 첨부</translation>
    </message>
    <message>
        <source>Attach text, PDF or Word files ({keys})</source>
        <translation>텍스트, PDF, Word 파일 첨부 ({keys})</translation>
    </message>
    <message>
        <source>Best fit</source>
        <translation>가장 알맞음</translation>
    </message>
    <message>
        <source>Best for this PC</source>
        <translation>이 PC에 가장 알맞음</translation>
    </message>
    <message>
        <source>Best for your PCs together</source>
        <translation>함께 쓰기에 가장 알맞음</translation>
    </message>
    <message>
        <source>Block</source>
        <translation>차단</translation>
    </message>
    <message>
        <source>Block {name}?</source>
        <translation>{name}: 차단할까요?</translation>
    </message>
    <message>
        <source>Blocked</source>
        <translation>차단됨</translation>
    </message>
    <message>
        <source>Block…</source>
        <translation>차단…</translation>
    </message>
    <message>
        <source>C&amp;hat</source>
        <translation>대화(&amp;H)</translation>
    </message>
    <message>
        <source>C&amp;onnect</source>
        <translation>연결(&amp;O)</translation>
    </message>
    <message>
        <source>CPU c&amp;ores to give</source>
        <translation>제공할 CPU 코어(&amp;O)</translation>
    </message>
    <message>
        <source>CPU time for each day. The tallest bar is {time}.</source>
        <translation>날짜별 CPU 시간입니다. 가장 긴 막대는 {time}입니다.</translation>
    </message>
    <message>
        <source>Can run now</source>
        <translation>지금 실행 가능</translation>
    </message>
    <message>
        <source>Cancel</source>
        <translation>취소</translation>
    </message>
    <message>
        <source>Cannot run now</source>
        <translation>지금은 실행 불가</translation>
    </message>
    <message>
        <source>Catalogue</source>
        <translation>카탈로그</translation>
    </message>
    <message>
        <source>Change who this PC works with?</source>
        <translation>함께할 대상을 바꿀까요?</translation>
    </message>
    <message>
        <source>Chat</source>
        <translation>대화</translation>
    </message>
    <message>
        <source>Chats</source>
        <translation>대화 목록</translation>
    </message>
    <message>
        <source>Chats cannot be saved or read ({cause}). Check that the disk has room.</source>
        <translation>대화를 저장하거나 읽을 수 없습니다({cause}). 디스크에 여유 공간이 있는지 확인하세요.</translation>
    </message>
    <message>
        <source>Chats will not be saved: {cause}</source>
        <translation>대화가 저장되지 않습니다: {cause}</translation>
    </message>
    <message>
        <source>Checking this PC for the report…</source>
        <translation>보고서를 만들기 위해 이 PC를 점검하는 중…</translation>
    </message>
    <message>
        <source>Checking…</source>
        <translation>확인 중…</translation>
    </message>
    <message>
        <source>Checks passed: {count}</source>
        <translation>검증 통과: {count}회</translation>
    </message>
    <message>
        <source>Choose a preset</source>
        <translation>프리셋 선택</translation>
    </message>
    <message>
        <source>Close</source>
        <translation>닫기</translation>
    </message>
    <message>
        <source>Code</source>
        <translation>코드</translation>
    </message>
    <message>
        <source>Compute this chat on other PCs?</source>
        <translation>이 대화를 다른 PC에서 계산할까요?</translation>
    </message>
    <message>
        <source>Context used</source>
        <translation>사용한 컨텍스트</translation>
    </message>
    <message>
        <source>Continue</source>
        <translation>이어 쓰기</translation>
    </message>
    <message>
        <source>Contribute</source>
        <translation>기여</translation>
    </message>
    <message>
        <source>Contribute here</source>
        <translation>여기서 기여</translation>
    </message>
    <message>
        <source>Conversation</source>
        <translation>대화 내용</translation>
    </message>
    <message>
        <source>Copied</source>
        <translation>복사됨</translation>
    </message>
    <message>
        <source>Copy</source>
        <translation>복사</translation>
    </message>
    <message>
        <source>Copy the address</source>
        <translation>주소 복사</translation>
    </message>
    <message>
        <source>Copy the code</source>
        <translation>코드 복사</translation>
    </message>
    <message>
        <source>Copy the key</source>
        <translation>키 복사</translation>
    </message>
    <message>
        <source>Copy the lines</source>
        <translation>내용 복사</translation>
    </message>
    <message>
        <source>Cores that Potluck can use: {count}. Your own programs always come first.</source>
        <translation>Potluck이 쓸 수 있는 코어는 {count}개입니다. 내 프로그램이 항상 우선입니다.</translation>
    </message>
    <message>
        <source>Dark</source>
        <translation>어둡게</translation>
    </message>
    <message>
        <source>Decline</source>
        <translation>거절</translation>
    </message>
    <message>
        <source>Delete</source>
        <translation>삭제</translation>
    </message>
    <message>
        <source>Delete preset</source>
        <translation>프리셋 삭제</translation>
    </message>
    <message>
        <source>Delete this chat?</source>
        <translation>이 대화를 삭제할까요?</translation>
    </message>
    <message>
        <source>Delete this preset?</source>
        <translation>이 프리셋을 삭제할까요?</translation>
    </message>
    <message>
        <source>Delete…</source>
        <translation>삭제…</translation>
    </message>
    <message>
        <source>Disk: {used} of models, {free} free</source>
        <translation>디스크: 모델 {used}, 여유 {free}</translation>
    </message>
    <message>
        <source>Do not ask again for my friends</source>
        <translation>친구들에 대해서는 다시 묻지 않기</translation>
    </message>
    <message>
        <source>Do not ask again for the open swarm</source>
        <translation>공개 스웜에서는 다시 묻지 않기</translation>
    </message>
    <message>
        <source>Do not ask again on this network</source>
        <translation>이 네트워크에서는 다시 묻지 않기</translation>
    </message>
    <message>
        <source>Does {name} show the same code?</source>
        <translation>{name}에도 같은 코드가 보이나요?</translation>
    </message>
    <message>
        <source>Done</source>
        <translation>완료</translation>
    </message>
    <message>
        <source>Download {size}</source>
        <translation>{size} 다운로드</translation>
    </message>
    <message>
        <source>Downloaded</source>
        <translation>다운로드됨</translation>
    </message>
    <message>
        <source>Downloading from other PCs</source>
        <translation>다른 PC에서 다운로드 중</translation>
    </message>
    <message>
        <source>Downloading models</source>
        <translation>모델 다운로드</translation>
    </message>
    <message>
        <source>Each later message in this chat gets the parts that match it.</source>
        <translation>이 대화의 다음 메시지에도 그 메시지와 맞는 부분이 함께 전달됩니다.</translation>
    </message>
    <message>
        <source>Earlier version</source>
        <translation>이전 버전</translation>
    </message>
    <message>
        <source>Edit</source>
        <translation>수정</translation>
    </message>
    <message>
        <source>Edit your message</source>
        <translation>메시지 수정</translation>
    </message>
    <message>
        <source>Every member blocks it, and the old invite stops working. The other members stay. Those that are offline catch up when they next meet this PC.</source>
        <translation>모든 멤버가 그 PC를 차단하고, 이전 초대장은 쓸 수 없게 됩니다. 다른 멤버는 유지됩니다. 오프라인인 멤버에게는 다음에 이 PC와 연결될 때 반영됩니다.</translation>
    </message>
    <message>
        <source>Expect about {speed} tokens a second.</source>
        <translation>예상 속도는 초당 약 {speed}토큰입니다.</translation>
    </message>
    <message>
        <source>Export this chat</source>
        <translation>대화 내보내기</translation>
    </message>
    <message>
        <source>Export…</source>
        <translation>내보내기…</translation>
    </message>
    <message>
        <source>Failed; the program was told why</source>
        <translation>실패함. 이유는 프로그램에 전달되었습니다</translation>
    </message>
    <message>
        <source>Fast on old PCs</source>
        <translation>오래된 PC에서도 빠름</translation>
    </message>
    <message>
        <source>Finishing a reply. {reason}</source>
        <translation>답변을 마무리하는 중. {reason}</translation>
    </message>
    <message>
        <source>For a phone, another PC or a container. The traffic is not encrypted, so others on the network could read the chats and the key. The port is never opened on your router.</source>
        <translation>휴대전화, 다른 PC 또는 컨테이너용입니다. 통신이 암호화되지 않으므로 네트워크의 다른 사람이 채팅과 키를 읽을 수 있습니다. 공유기의 포트는 절대 열지 않습니다.</translation>
    </message>
    <message>
        <source>For more PCs or more RAM</source>
        <translation>PC나 RAM이 더 필요한 모델</translation>
    </message>
    <message>
        <source>Forget my answers</source>
        <translation>동의 기록 지우기</translation>
    </message>
    <message>
        <source>Founder</source>
        <translation>개설자</translation>
    </message>
    <message>
        <source>Friends elsewhere</source>
        <translation>다른 곳의 친구</translation>
    </message>
    <message>
        <source>Given so far</source>
        <translation>지금까지의 기여</translation>
    </message>
    <message>
        <source>Gives no RAM</source>
        <translation>RAM을 제공하지 않음</translation>
    </message>
    <message>
        <source>Gives {size} of RAM when it is back</source>
        <translation>돌아오면 RAM {size} 제공</translation>
    </message>
    <message>
        <source>Gives {size} of RAM, all of it free</source>
        <translation>RAM {size} 제공, 모두 사용 가능</translation>
    </message>
    <message>
        <source>Gives {size} of RAM, {used} in use</source>
        <translation>RAM {size} 제공, {used} 사용 중</translation>
    </message>
    <message>
        <source>Has {size} of RAM for your own chats</source>
        <translation>내 채팅에 쓸 수 있는 RAM {size}</translation>
    </message>
    <message>
        <source>Help given and received</source>
        <translation>주고받은 도움</translation>
    </message>
    <message>
        <source>Helping with a reply</source>
        <translation>답변을 돕는 중</translation>
    </message>
    <message>
        <source>Hide details</source>
        <translation>자세히 숨기기</translation>
    </message>
    <message>
        <source>Hide reasoning</source>
        <translation>추론 과정 숨기기</translation>
    </message>
    <message>
        <source>Hide sizes</source>
        <translation>크기 숨기기</translation>
    </message>
    <message>
        <source>Hide those parts</source>
        <translation>그 부분 숨기기</translation>
    </message>
    <message>
        <source>How much of the model&apos;s context this chat takes</source>
        <translation>이 대화가 모델의 컨텍스트에서 차지하는 양</translation>
    </message>
    <message>
        <source>Hugging Face cannot be reached. Check the internet connection, then try again.</source>
        <translation>Hugging Face에 연결할 수 없습니다. 인터넷 연결을 확인한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Hugging Face keeps breaking off the download of {name}. Try again later.</source>
        <translation>Hugging Face가 {name} 전송을 자꾸 중단합니다. 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Hugging Face refused {repository} (HTTP {status}). Check its name. If it needs a login, download it yourself and add its folder.</source>
        <translation>Hugging Face가 {repository} 요청을 거부했습니다(HTTP {status}). 이름을 확인하세요. 로그인이 필요한 모델이면 직접 다운로드한 뒤 그 폴더를 추가하세요.</translation>
    </message>
    <message>
        <source>Hugging Face refused {repository} (HTTP {status}). Try again later.</source>
        <translation>Hugging Face가 {repository} 요청을 거부했습니다(HTTP {status}). 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Hugging Face refused {repository} (HTTP {status}: {reason}). Check its page, and your proxy.</source>
        <translation>Hugging Face가 {repository} 요청을 거부했습니다(HTTP {status}: {reason}). 모델 페이지와 프록시를 확인하세요.</translation>
    </message>
    <message>
        <source>Hugging Face still limits requests. Try again later.</source>
        <translation>Hugging Face가 아직 요청을 제한하고 있습니다. 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Hugging Face&apos;s rate limit paused the download for {seconds} s. It goes on by itself.</source>
        <translation>Hugging Face의 요청 한도 때문에 다운로드가 {seconds}초 동안 멈춥니다. 자동으로 계속됩니다.</translation>
    </message>
    <message>
        <source>If that PC is in another swarm, this PC leaves its present one.</source>
        <translation>그 PC가 다른 스웜에 있으면 이 PC는 지금의 스웜에서 나갑니다.</translation>
    </message>
    <message>
        <source>In progress</source>
        <translation>진행 중</translation>
    </message>
    <message>
        <source>Interrupted</source>
        <translation>중단됨</translation>
    </message>
    <message>
        <source>Invite</source>
        <translation>초대장</translation>
    </message>
    <message>
        <source>Invited</source>
        <translation>초대됨</translation>
    </message>
    <message>
        <source>It has room for {count} tokens of documents.</source>
        <translation>문서는 {count}토큰까지 넣을 수 있습니다.</translation>
    </message>
    <message>
        <source>It keeps the system prompt, these settings and the choice of thinking. It replaces a preset of the same name.</source>
        <translation>시스템 프롬프트, 이 설정, 생각 설정을 보관합니다. 이름이 같은 프리셋이 있으면 덮어씁니다.</translation>
    </message>
    <message>
        <source>It tells its RAM once it holds a model</source>
        <translation>모델을 보유하면 RAM 크기를 알려 줍니다</translation>
    </message>
    <message>
        <source>Its publisher gates it: accept the terms on its page, and set HF_TOKEN.</source>
        <translation>게시자가 접근을 제한한 모델입니다. 모델 페이지에서 약관에 동의하고 HF_TOKEN을 설정하세요.</translation>
    </message>
    <message>
        <source>Join a friend&apos;s swarm</source>
        <translation>친구의 스웜에 참여</translation>
    </message>
    <message>
        <source>Keep</source>
        <translation>보관</translation>
    </message>
    <message>
        <source>Keep as a preset…</source>
        <translation>프리셋으로 보관…</translation>
    </message>
    <message>
        <source>Keep only a part of this model?</source>
        <translation>이 모델의 일부만 보관할까요?</translation>
    </message>
    <message>
        <source>Keep only a part…</source>
        <translation>일부만 보관…</translation>
    </message>
    <message>
        <source>Keep this chat to this PC and those that I choose</source>
        <translation>이 대화는 이 PC와 내가 고른 PC에서만 계산</translation>
    </message>
    <message>
        <source>Keep {size}</source>
        <translation>{size} 보관</translation>
    </message>
    <message>
        <source>Key</source>
        <translation>키</translation>
    </message>
    <message>
        <source>Language (after a restart)</source>
        <translation>언어(다시 시작하면 적용)</translation>
    </message>
    <message>
        <source>Later version</source>
        <translation>다음 버전</translation>
    </message>
    <message>
        <source>Layer {number}</source>
        <translation>레이어 {number}</translation>
    </message>
    <message>
        <source>Layers {first} to {last}</source>
        <translation>레이어 {first}~{last}</translation>
    </message>
    <message>
        <source>Leaves room for other programs</source>
        <translation>다른 프로그램을 쓸 여유가 남음</translation>
    </message>
    <message>
        <source>Let &amp;programs on this PC use my models</source>
        <translation>이 PC의 프로그램이 내 모델을 사용하도록 허용(&amp;P)</translation>
    </message>
    <message>
        <source>Light</source>
        <translation>밝게</translation>
    </message>
    <message>
        <source>Lines to paste</source>
        <translation>붙여 넣을 내용</translation>
    </message>
    <message>
        <source>Look for a newer &amp;release once a day</source>
        <translation>하루에 한 번 새 버전 확인(&amp;R)</translation>
    </message>
    <message>
        <source>Looking for other PCs</source>
        <translation>다른 PC를 찾는 중</translation>
    </message>
    <message>
        <source>Looking for your friend&apos;s PC, which can take a minute. Potluck must be running there. Its models will be listed here, and you can chat with them without downloading them whole.</source>
        <translation>친구의 PC를 찾고 있습니다. 1분쯤 걸릴 수 있고, 그 PC에서 Potluck이 실행 중이어야 합니다. 친구의 모델은 여기에 표시되며, 전체를 다운로드하지 않아도 대화할 수 있습니다.</translation>
    </message>
    <message>
        <source>Looking on this network…</source>
        <translation>이 네트워크에서 찾는 중…</translation>
    </message>
    <message>
        <source>Looking through the documents…</source>
        <translation>문서를 살펴보는 중…</translation>
    </message>
    <message>
        <source>MMM d</source>
        <translation>M월 d일</translation>
    </message>
    <message>
        <source>MMM d, yyyy</source>
        <translation>yyyy년 M월 d일</translation>
    </message>
    <message>
        <source>May this PC help the others?</source>
        <translation>이 PC가 다른 PC를 도와도 될까요?</translation>
    </message>
    <message>
        <source>Message</source>
        <translation>메시지</translation>
    </message>
    <message>
        <source>Min-p</source>
        <translation>Min-p</translation>
    </message>
    <message>
        <source>Model</source>
        <translation>모델</translation>
    </message>
    <message>
        <source>Models</source>
        <translation>모델</translation>
    </message>
    <message>
        <source>Models sent each day. The tallest bar is {size}.</source>
        <translation>날짜별로 보낸 모델의 양입니다. 가장 높은 막대는 {size}입니다.</translation>
    </message>
    <message>
        <source>Move…</source>
        <translation>옮기기…</translation>
    </message>
    <message>
        <source>Moving the models&apos; folder</source>
        <translation>모델 폴더를 옮기는 중</translation>
    </message>
    <message>
        <source>Must be downloaded first</source>
        <translation>먼저 다운로드해야 함</translation>
    </message>
    <message>
        <source>My &amp;home network</source>
        <translation>우리 집 네트워크(&amp;H)</translation>
    </message>
    <message>
        <source>Name</source>
        <translation>이름</translation>
    </message>
    <message>
        <source>Name this preset</source>
        <translation>프리셋 이름 정하기</translation>
    </message>
    <message>
        <source>Needs PCs that are offline</source>
        <translation>오프라인인 PC가 필요함</translation>
    </message>
    <message>
        <source>Neither this PC nor a connected one has the model {name!r}. Add it on the Models page. {hint}</source>
        <translation>이 PC에도 연결된 PC에도 {name!r} 모델이 없습니다. ‘모델’ 페이지에서 추가하세요. {hint}</translation>
    </message>
    <message>
        <source>Never</source>
        <translation>참여 안 함</translation>
    </message>
    <message>
        <source>No PC</source>
        <translation>없음</translation>
    </message>
    <message>
        <source>No PC on this network shows “Add a PC” yet.</source>
        <translation>이 네트워크에는 아직 “PC 추가”를 연 PC가 없습니다.</translation>
    </message>
    <message>
        <source>No PC runs {count} of them yet.</source>
        <translation>그중 {count}개는 아직 실행하는 PC가 없습니다.</translation>
    </message>
    <message>
        <source>No PC runs {missing} of the model&apos;s {count} experts. Contribute another {size} of RAM on any PC, then try again.</source>
        <translation>모델의 전문가 {count}개 중 {missing}개를 실행하는 PC가 없습니다. 어느 PC에서든 RAM {size}를 더 기여한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>No PC that has this model is online now.</source>
        <translation>이 모델을 가진 PC 중 지금 온라인인 PC가 없습니다.</translation>
    </message>
    <message>
        <source>No chat has those words.</source>
        <translation>그 단어가 들어간 대화가 없습니다.</translation>
    </message>
    <message>
        <source>No connected PC has this model. Contribute on a PC that has it, or choose another. {hint}</source>
        <translation>연결된 PC 중에 이 모델을 가진 PC가 없습니다. 모델이 있는 PC에서 기여를 켜거나 다른 모델을 선택하세요. {hint}</translation>
    </message>
    <message>
        <source>No limit</source>
        <translation>제한 없음</translation>
    </message>
    <message>
        <source>No model passes this filter.</source>
        <translation>이 필터에 맞는 모델이 없습니다.</translation>
    </message>
    <message>
        <source>No part matches the message, so the model gets only the beginning: {places}</source>
        <translation>메시지와 맞는 부분이 없어 모델에는 앞부분만 전달됩니다: {places}</translation>
    </message>
    <message>
        <source>No program has asked yet.</source>
        <translation>아직 요청한 프로그램이 없습니다.</translation>
    </message>
    <message>
        <source>No web page may call, even with the key, unless its address is listed here.</source>
        <translation>여기에 주소를 적지 않은 웹 페이지는 키가 있어도 호출할 수 없습니다.</translation>
    </message>
    <message>
        <source>None. For example: http://localhost:3000</source>
        <translation>없음. 예: http://localhost:3000</translation>
    </message>
    <message>
        <source>Not checked yet</source>
        <translation>아직 검증 전</translation>
    </message>
    <message>
        <source>Not connected yet</source>
        <translation>아직 연결된 적 없음</translation>
    </message>
    <message>
        <source>Not contributing</source>
        <translation>기여하지 않는 중</translation>
    </message>
    <message>
        <source>Not contributing: set to “Only me”</source>
        <translation>기여하지 않는 중: ‘나만’으로 설정됨</translation>
    </message>
    <message>
        <source>Not here</source>
        <translation>여기서는 안 함</translation>
    </message>
    <message>
        <source>Not now</source>
        <translation>나중에</translation>
    </message>
    <message>
        <source>Not running. The window says why.</source>
        <translation>실행 중이 아닙니다. 창에서 이유를 확인하세요.</translation>
    </message>
    <message>
        <source>Nothing in the last 30 days</source>
        <translation>최근 30일 동안 기록이 없습니다</translation>
    </message>
    <message>
        <source>Nothing is given, and every chat stays on this PC.</source>
        <translation>아무것도 제공하지 않고, 모든 대화는 이 PC에만 남습니다.</translation>
    </message>
    <message>
        <source>Nothing was found. Try fewer words.</source>
        <translation>찾은 모델이 없습니다. 단어를 줄여 보세요.</translation>
    </message>
    <message>
        <source>Now confirm the code on {name} too.</source>
        <translation>이제 {name}에서도 코드를 확인하세요.</translation>
    </message>
    <message>
        <source>Offline. Last seen {when}</source>
        <translation>오프라인. 마지막 접속: {when}</translation>
    </message>
    <message>
        <source>On Hugging Face</source>
        <translation>Hugging Face에 있음</translation>
    </message>
    <message>
        <source>On a PC that you want to work with, open the Swarm page and choose “Add a PC”.</source>
        <translation>함께할 PC에서 ‘스웜’ 페이지를 열고 ‘PC 추가’를 선택하세요.</translation>
    </message>
    <message>
        <source>On a metered network</source>
        <translation>데이터 요금제 네트워크일 때</translation>
    </message>
    <message>
        <source>On battery</source>
        <translation>배터리를 사용할 때</translation>
    </message>
    <message>
        <source>On the network</source>
        <translation>네트워크</translation>
    </message>
    <message>
        <source>On the other PC, open Potluck&apos;s Swarm page and choose “Pair this PC”.</source>
        <translation>다른 PC에서 Potluck의 ‘스웜’ 페이지를 열고 ‘이 PC 페어링’을 선택하세요.</translation>
    </message>
    <message>
        <source>On this PC</source>
        <translation>이 PC</translation>
    </message>
    <message>
        <source>On this network</source>
        <translation>이 네트워크</translation>
    </message>
    <message>
        <source>Online</source>
        <translation>온라인</translation>
    </message>
    <message>
        <source>Only &amp;me</source>
        <translation>나만(&amp;M)</translation>
    </message>
    <message>
        <source>Only PCs that have your invite, wherever they are.</source>
        <translation>어디에 있든 초대장을 가진 PC만 참여합니다.</translation>
    </message>
    <message>
        <source>Only this PC shows the name.</source>
        <translation>이 이름은 내 PC에서만 보입니다.</translation>
    </message>
    <message>
        <source>Only {size} count, since it gives no more disk</source>
        <translation>디스크를 그만큼만 제공하므로 {size}만 쓸 수 있습니다</translation>
    </message>
    <message>
        <source>Open its page</source>
        <translation>페이지 열기</translation>
    </message>
    <message>
        <source>Open the file</source>
        <translation>파일 열기</translation>
    </message>
    <message>
        <source>Open the log&apos;s folder</source>
        <translation>로그 폴더 열기</translation>
    </message>
    <message>
        <source>Options for this chat</source>
        <translation>이 대화의 옵션</translation>
    </message>
    <message>
        <source>Or type the address that it shows</source>
        <translation>또는 그 PC에 표시된 주소를 입력하세요</translation>
    </message>
    <message>
        <source>Other PCs are loading their layers</source>
        <translation>다른 PC들이 레이어를 불러오는 중</translation>
    </message>
    <message>
        <source>Other PCs cannot connect at {address} ({reason}). Close the program that uses that port, and start Potluck again.</source>
        <translation>{address}에서 연결을 받을 수 없습니다({reason}). 그 포트를 쓰는 프로그램을 닫고 Potluck을 다시 시작하세요.</translation>
    </message>
    <message>
        <source>Other PCs helped you with a reply of {model}</source>
        <translation>다른 PC가 내 {model} 답변 1개를 도왔습니다</translation>
    </message>
    <message>
        <source>Other PCs helped you with {count} replies of {model}</source>
        <translation>다른 PC가 내 {model} 답변 {count}개를 도왔습니다</translation>
    </message>
    <message>
        <source>Other PCs may then use this one&apos;s spare memory and processor for their chats. Potluck pauses while you need the PC. You can change all of this later.</source>
        <translation>그러면 다른 PC가 대화할 때 이 PC의 남는 메모리와 프로세서를 쓸 수 있습니다. PC를 직접 쓰는 동안에는 Potluck이 일시 중지합니다. 모두 나중에 바꿀 수 있습니다.</translation>
    </message>
    <message>
        <source>Other devices use {address}</source>
        <translation>다른 기기에서 쓸 주소: {address}</translation>
    </message>
    <message>
        <source>Other programs</source>
        <translation>다른 프로그램</translation>
    </message>
    <message>
        <source>PCs find each other through the public BitTorrent DHT, which shows your IP address.</source>
        <translation>PC들은 공개 BitTorrent DHT로 서로를 찾으며, 이때 내 IP 주소가 공개됩니다.</translation>
    </message>
    <message>
        <source>PCs on this network cannot be found automatically ({reason}). Add them by address on the Swarm page.</source>
        <translation>이 네트워크의 PC를 자동으로 찾을 수 없습니다({reason}). ‘스웜’ 페이지에서 주소로 추가하세요.</translation>
    </message>
    <message>
        <source>PCs that are offline or paused would add {size}.</source>
        <translation>오프라인이거나 일시 중지된 PC가 돌아오면 {size}가 늘어납니다.</translation>
    </message>
    <message>
        <source>Pair &amp;this PC…</source>
        <translation>이 PC 페어링(&amp;T)…</translation>
    </message>
    <message>
        <source>Pair this PC</source>
        <translation>이 PC 페어링</translation>
    </message>
    <message>
        <source>Pair with {name} ({address})</source>
        <translation>페어링: {name} ({address})</translation>
    </message>
    <message>
        <source>Pair your other PCs to run larger models together.</source>
        <translation>다른 PC와 페어링하면 더 큰 모델을 함께 실행할 수 있습니다.</translation>
    </message>
    <message>
        <source>Paired</source>
        <translation>페어링됨</translation>
    </message>
    <message>
        <source>Paired PCs work only with each other, trust each other&apos;s models, and may ask each other to run them.</source>
        <translation>페어링한 PC들은 서로하고만 함께하고, 서로의 모델을 신뢰하며, 서로에게 모델 실행을 요청할 수 있습니다.</translation>
    </message>
    <message>
        <source>Paired with {name}</source>
        <translation>페어링 완료: {name}</translation>
    </message>
    <message>
        <source>Part of {path} is damaged. Export the chats that still open, then move it away.</source>
        <translation>{path} 파일의 일부가 손상되었습니다. 열리는 대화를 내보낸 뒤 파일을 다른 곳으로 옮기세요.</translation>
    </message>
    <message>
        <source>Paste a friend&apos;s invite, or leave this empty to start a swarm</source>
        <translation>친구의 초대장을 붙여 넣거나, 새 스웜을 만들려면 비워 두세요</translation>
    </message>
    <message>
        <source>Paste the invite. This PC then works only with the members of that swarm.</source>
        <translation>초대장을 붙여 넣으세요. 이 PC는 그 스웜의 멤버와만 함께하게 됩니다.</translation>
    </message>
    <message>
        <source>Pause</source>
        <translation>일시 중지</translation>
    </message>
    <message>
        <source>Pause for an hour</source>
        <translation>1시간 일시 중지</translation>
    </message>
    <message>
        <source>Pause until &amp;tomorrow</source>
        <translation>내일까지 일시 중지(&amp;T)</translation>
    </message>
    <message>
        <source>Pause until tomorrow</source>
        <translation>내일까지 일시 중지</translation>
    </message>
    <message>
        <source>Paused</source>
        <translation>일시 중지됨</translation>
    </message>
    <message>
        <source>Paused until {time}</source>
        <translation>{time}까지 일시 중지</translation>
    </message>
    <message>
        <source>Paused, because {reason}</source>
        <translation>일시 중지됨: {reason}</translation>
    </message>
    <message>
        <source>Paused: on a metered network</source>
        <translation>일시 중지: 데이터 요금제 네트워크</translation>
    </message>
    <message>
        <source>Paused: on battery</source>
        <translation>일시 중지: 배터리 사용 중</translation>
    </message>
    <message>
        <source>Paused: outside the schedule</source>
        <translation>일시 중지: 정해 둔 시간이 아님</translation>
    </message>
    <message>
        <source>Paused: this PC is busy</source>
        <translation>일시 중지: 다른 작업으로 바쁨</translation>
    </message>
    <message>
        <source>Paused: this PC is short of memory</source>
        <translation>일시 중지: 메모리 부족</translation>
    </message>
    <message>
        <source>Paused: you have not agreed to contribute on this network</source>
        <translation>일시 중지: 이 네트워크에서는 기여에 동의하지 않음</translation>
    </message>
    <message>
        <source>Pin</source>
        <translation>고정</translation>
    </message>
    <message>
        <source>Pinned</source>
        <translation>고정됨</translation>
    </message>
    <message>
        <source>Port</source>
        <translation>포트</translation>
    </message>
    <message>
        <source>Port {port} cannot be used, perhaps because another program has it. Choose another.</source>
        <translation>{port}번 포트를 쓸 수 없습니다. 다른 프로그램이 사용 중일 수 있으니 다른 포트를 선택하세요.</translation>
    </message>
    <message>
        <source>Potluck cannot run it</source>
        <translation>Potluck에서 실행 불가</translation>
    </message>
    <message>
        <source>Potluck has been upgraded, and needs a restart.</source>
        <translation>Potluck이 업그레이드되어 다시 시작해야 합니다.</translation>
    </message>
    <message>
        <source>Potluck is already running for this user. Quit it first.</source>
        <translation>이 사용자의 Potluck이 이미 실행 중입니다. 먼저 종료하세요.</translation>
    </message>
    <message>
        <source>Potluck lets home PCs run large AI models together. Each PC runs a part, and everyone can chat.</source>
        <translation>Potluck은 가정용 PC 여러 대로 큰 AI 모델을 함께 실행합니다. PC마다 일부를 맡고, 모두가 대화할 수 있습니다.</translation>
    </message>
    <message>
        <source>Potluck makes its own copy, and leaves this one as it is.</source>
        <translation>Potluck은 따로 사본을 만들고, 이 파일은 그대로 둡니다.</translation>
    </message>
    <message>
        <source>Potluck records who and when, never what a chat says.</source>
        <translation>Potluck은 누구를 언제 도왔는지만 기록하고, 대화 내용은 기록하지 않습니다.</translation>
    </message>
    <message>
        <source>Potluck remembers on which networks you agreed to contribute and to chat.</source>
        <translation>Potluck은 어느 네트워크에서 기여와 대화에 동의했는지 기억합니다.</translation>
    </message>
    <message>
        <source>Potluck {version} is out.</source>
        <translation>Potluck {version} 버전이 나왔습니다.</translation>
    </message>
    <message>
        <source>Potluck {version}. Its log holds no text of your chats.</source>
        <translation>Potluck {version}. 로그에는 대화 내용이 남지 않습니다.</translation>
    </message>
    <message>
        <source>Potluck&apos;s engine stopped, and is being started again.</source>
        <translation>Potluck 엔진이 멈춰서 다시 시작하는 중입니다.</translation>
    </message>
    <message>
        <source>Potluck&apos;s engine stopped. Try again.</source>
        <translation>Potluck 엔진이 멈췄습니다. 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Preparing</source>
        <translation>준비 중</translation>
    </message>
    <message>
        <source>Preset</source>
        <translation>프리셋</translation>
    </message>
    <message>
        <source>Press Enter to search Hugging Face too.</source>
        <translation>Enter를 누르면 Hugging Face에서도 검색합니다.</translation>
    </message>
    <message>
        <source>Program</source>
        <translation>프로그램</translation>
    </message>
    <message>
        <source>Programs for Anthropic or Ollama take it without /v1.</source>
        <translation>Anthropic 또는 Ollama용 프로그램에는 /v1을 빼고 입력합니다.</translation>
    </message>
    <message>
        <source>Programs that have the old key stop working until you give them the new one.</source>
        <translation>이전 키를 쓰는 프로그램은 새 키를 입력할 때까지 작동하지 않습니다.</translation>
    </message>
    <message>
        <source>Progress</source>
        <translation>진행률</translation>
    </message>
    <message>
        <source>Queued. It starts when the reply in another chat has finished.</source>
        <translation>대기 중입니다. 다른 대화의 답변이 끝나면 시작합니다.</translation>
    </message>
    <message>
        <source>Quick to try</source>
        <translation>가볍게 시작하기</translation>
    </message>
    <message>
        <source>Quit</source>
        <translation>종료</translation>
    </message>
    <message>
        <source>R&amp;esume</source>
        <translation>계속하기(&amp;E)</translation>
    </message>
    <message>
        <source>Random</source>
        <translation>무작위</translation>
    </message>
    <message>
        <source>Read {count} tokens at {speed}/s, reused {cached}</source>
        <translation>토큰 {count}개를 초당 {speed}개로 읽음, {cached}개 재사용</translation>
    </message>
    <message>
        <source>Reading all of it would take about {time}.</source>
        <translation>전부 읽으려면 {time} 정도 걸립니다.</translation>
    </message>
    <message>
        <source>Reading the chat</source>
        <translation>대화를 읽는 중</translation>
    </message>
    <message>
        <source>Reading…</source>
        <translation>읽는 중…</translation>
    </message>
    <message>
        <source>Ready to help</source>
        <translation>도울 준비가 되었습니다</translation>
    </message>
    <message>
        <source>Reasoning</source>
        <translation>추론 과정</translation>
    </message>
    <message>
        <source>Recent requests</source>
        <translation>최근 요청</translation>
    </message>
    <message>
        <source>Regenerate</source>
        <translation>다시 생성</translation>
    </message>
    <message>
        <source>Relay traffic for PCs that cannot reach each other, up to {size}/s</source>
        <translation>서로 연결되지 않는 PC의 통신을 중계(최대 {size}/s)</translation>
    </message>
    <message>
        <source>Remove</source>
        <translation>제거</translation>
    </message>
    <message>
        <source>Remove from the swarm…</source>
        <translation>스웜에서 내보내기…</translation>
    </message>
    <message>
        <source>Remove this model?</source>
        <translation>이 모델을 제거할까요?</translation>
    </message>
    <message>
        <source>Remove {name}</source>
        <translation>{name} 빼기</translation>
    </message>
    <message>
        <source>Remove {name} from the swarm?</source>
        <translation>{name}: 스웜에서 내보낼까요?</translation>
    </message>
    <message>
        <source>Rename</source>
        <translation>이름 바꾸기</translation>
    </message>
    <message>
        <source>Rename this PC</source>
        <translation>PC 이름 바꾸기</translation>
    </message>
    <message>
        <source>Rename this chat</source>
        <translation>대화 이름 바꾸기</translation>
    </message>
    <message>
        <source>Rename, block or remove this PC</source>
        <translation>이 PC의 이름 바꾸기, 차단, 내보내기</translation>
    </message>
    <message>
        <source>Rename…</source>
        <translation>이름 바꾸기…</translation>
    </message>
    <message>
        <source>Repetition penalty</source>
        <translation>반복 페널티</translation>
    </message>
    <message>
        <source>Replace it</source>
        <translation>교체</translation>
    </message>
    <message>
        <source>Replace the key</source>
        <translation>키 바꾸기</translation>
    </message>
    <message>
        <source>Replace the key?</source>
        <translation>키를 바꿀까요?</translation>
    </message>
    <message>
        <source>Reply</source>
        <translation>답변</translation>
    </message>
    <message>
        <source>Requests from your PCs</source>
        <translation>내 PC들의 요청</translation>
    </message>
    <message>
        <source>Restart</source>
        <translation>다시 시작</translation>
    </message>
    <message>
        <source>Restore defaults</source>
        <translation>기본값 복원</translation>
    </message>
    <message>
        <source>Resume</source>
        <translation>계속하기</translation>
    </message>
    <message>
        <source>Run other layers when that makes a chat faster</source>
        <translation>대화가 빨라진다면 맡은 레이어 바꾸기</translation>
    </message>
    <message>
        <source>Run this on our PCs</source>
        <translation>우리 PC들에서 실행</translation>
    </message>
    <message>
        <source>Runs here</source>
        <translation>이 PC에서 실행</translation>
    </message>
    <message>
        <source>Runs on this PC</source>
        <translation>이 PC에서 실행할 수 있습니다</translation>
    </message>
    <message>
        <source>Runs on your PCs together</source>
        <translation>여러 PC에서 함께 실행 가능</translation>
    </message>
    <message>
        <source>Runs slowly from the disk</source>
        <translation>디스크에서 느리게 실행</translation>
    </message>
    <message>
        <source>Runs together</source>
        <translation>함께 실행</translation>
    </message>
    <message>
        <source>Same as the system</source>
        <translation>시스템 설정과 같게</translation>
    </message>
    <message>
        <source>Save a report</source>
        <translation>보고서 저장</translation>
    </message>
    <message>
        <source>Save a report for a &amp;bug…</source>
        <translation>버그 보고서 저장(&amp;B)…</translation>
    </message>
    <message>
        <source>Saved as {path}. It may name your PCs and models, so read it before you share it.</source>
        <translation>{path}에 저장했습니다. PC와 모델의 이름이 들어 있을 수 있으니 보내기 전에 읽어 보세요.</translation>
    </message>
    <message>
        <source>Search chats</source>
        <translation>대화 검색</translation>
    </message>
    <message>
        <source>Search for a model</source>
        <translation>모델 검색</translation>
    </message>
    <message>
        <source>Search for a model, such as qwen3:4b, or paste its address</source>
        <translation>qwen3:4b처럼 모델을 검색하거나 주소를 붙여 넣으세요</translation>
    </message>
    <message>
        <source>Searching…</source>
        <translation>검색 중…</translation>
    </message>
    <message>
        <source>Seed</source>
        <translation>시드</translation>
    </message>
    <message>
        <source>Send &amp;all of it</source>
        <translation>전부 보내기(&amp;A)</translation>
    </message>
    <message>
        <source>Send only the best-matching parts?</source>
        <translation>가장 잘 맞는 부분만 보낼까요?</translation>
    </message>
    <message>
        <source>Send these &amp;parts</source>
        <translation>이 부분 보내기(&amp;P)</translation>
    </message>
    <message>
        <source>Send this message to a friend. Anyone who has it can join. Replacing it makes the old one useless, and keeps the members that are connected now.</source>
        <translation>이 메시지를 친구에게 보내세요. 초대장이 있으면 누구나 참여할 수 있습니다. 교체하면 이전 초대장은 쓸 수 없고, 지금 연결된 멤버는 유지됩니다.</translation>
    </message>
    <message>
        <source>Set up a program</source>
        <translation>프로그램 설정</translation>
    </message>
    <message>
        <source>Settings</source>
        <translation>설정</translation>
    </message>
    <message>
        <source>Show details</source>
        <translation>자세히 보기</translation>
    </message>
    <message>
        <source>Show less</source>
        <translation>접기</translation>
    </message>
    <message>
        <source>Show more</source>
        <translation>더 보기</translation>
    </message>
    <message>
        <source>Show or hide the list of chats</source>
        <translation>대화 목록 표시 또는 숨기기</translation>
    </message>
    <message>
        <source>Show reasoning</source>
        <translation>추론 과정 보기</translation>
    </message>
    <message>
        <source>Show sizes ({count})</source>
        <translation>크기 보기({count}개)</translation>
    </message>
    <message>
        <source>Show the next</source>
        <translation>다음 대화 보기</translation>
    </message>
    <message>
        <source>Show those parts</source>
        <translation>그 부분 보기</translation>
    </message>
    <message>
        <source>Speed limits</source>
        <translation>속도 제한</translation>
    </message>
    <message>
        <source>Speed up replies ({size} download)</source>
        <translation>답변 속도 높이기 ({size} 다운로드)</translation>
    </message>
    <message>
        <source>Start Potluck when I &amp;log in</source>
        <translation>로그인할 때 Potluck 시작(&amp;L)</translation>
    </message>
    <message>
        <source>Start a private swarm?</source>
        <translation>비공개 스웜을 만들까요?</translation>
    </message>
    <message>
        <source>Start with new settings</source>
        <translation>새 설정으로 시작</translation>
    </message>
    <message>
        <source>Starting</source>
        <translation>시작하는 중</translation>
    </message>
    <message>
        <source>Starting…</source>
        <translation>시작하는 중…</translation>
    </message>
    <message>
        <source>Step {number} of 3</source>
        <translation>3단계 중 {number}단계</translation>
    </message>
    <message>
        <source>Stop a reply that keeps repeating itself</source>
        <translation>같은 말을 계속 반복하는 답변 중지</translation>
    </message>
    <message>
        <source>Stopped before it began</source>
        <translation>시작하기 전에 중지됨</translation>
    </message>
    <message>
        <source>Storing parts of models: {count:,} to go</source>
        <translation>모델 일부를 보관하는 중: {count:,}개 남음</translation>
    </message>
    <message>
        <source>Swarm</source>
        <translation>스웜</translation>
    </message>
    <message>
        <source>System prompt</source>
        <translation>시스템 프롬프트</translation>
    </message>
    <message>
        <source>System prompt: how the model should behave, such as “Answer briefly.”</source>
        <translation>시스템 프롬프트: 모델이 따를 지침입니다. 예: “짧게 답해 줘.”</translation>
    </message>
    <message>
        <source>Take part</source>
        <translation>참여</translation>
    </message>
    <message>
        <source>Temperature</source>
        <translation>온도</translation>
    </message>
    <message>
        <source>Text (*.txt)</source>
        <translation>텍스트 (*.txt)</translation>
    </message>
    <message>
        <source>That PC is no longer in the list.</source>
        <translation>그 PC는 더 이상 목록에 없습니다.</translation>
    </message>
    <message>
        <source>That PC is not blocked.</source>
        <translation>그 PC는 차단되어 있지 않습니다.</translation>
    </message>
    <message>
        <source>That is more than the model can read. You will be offered the best-matching parts.</source>
        <translation>모델이 읽을 수 있는 양을 넘습니다. 보낼 때 가장 잘 맞는 부분을 제안합니다.</translation>
    </message>
    <message>
        <source>That is not a whole invite. Copy all of the link that your friend sent.</source>
        <translation>완전한 초대장이 아닙니다. 친구가 보낸 링크 전체를 복사하세요.</translation>
    </message>
    <message>
        <source>The &amp;open swarm</source>
        <translation>공개 스웜(&amp;O)</translation>
    </message>
    <message>
        <source>The PC at {address} is not adding a PC now, or is pairing with another. Choose “Add a PC” there.</source>
        <translation>{address}의 PC는 지금 PC를 추가하고 있지 않거나 다른 PC와 페어링 중입니다. 그 PC에서 “PC 추가”를 선택하세요.</translation>
    </message>
    <message>
        <source>The PCs on the network that you are on now. On any other network you are asked first.</source>
        <translation>지금 연결된 네트워크의 PC들입니다. 다른 네트워크에서는 먼저 물어봅니다.</translation>
    </message>
    <message>
        <source>The app</source>
        <translation>앱</translation>
    </message>
    <message>
        <source>The chat runs on this PC.</source>
        <translation>대화는 이 PC에서 실행됩니다.</translation>
    </message>
    <message>
        <source>The codes &amp;differ</source>
        <translation>코드가 다릅니다(&amp;D)</translation>
    </message>
    <message>
        <source>The codes &amp;match</source>
        <translation>코드가 같습니다(&amp;M)</translation>
    </message>
    <message>
        <source>The context is full, so the oldest messages will be left out.</source>
        <translation>컨텍스트가 가득 차서 가장 오래된 메시지는 빠집니다.</translation>
    </message>
    <message>
        <source>The copy has your key in place of the dots.</source>
        <translation>복사한 내용에는 점 대신 키가 들어갑니다.</translation>
    </message>
    <message>
        <source>The disk has {size} free. Models that you added do not count towards this limit.</source>
        <translation>디스크의 여유 공간은 {size}입니다. 직접 추가한 모델은 이 한도에 포함되지 않습니다.</translation>
    </message>
    <message>
        <source>The disk is as slow as a spinning one. Move the models&apos; folder to an SSD in Settings.</source>
        <translation>디스크가 하드 디스크만큼 느립니다. 설정에서 모델 폴더를 SSD로 옮기세요.</translation>
    </message>
    <message>
        <source>The disk is too full: {needed} are needed and {spare} are free. Free some space, or move the models&apos; folder on the Contribute page.</source>
        <translation>디스크 공간이 부족합니다. {needed}가 필요한데 여유는 {spare}입니다. 공간을 비우거나 ‘기여’ 페이지에서 모델 폴더를 옮기세요.</translation>
    </message>
    <message>
        <source>The edited message starts a copy of this chat, so the later messages are kept.</source>
        <translation>수정한 메시지는 이 대화의 사본에서 이어지므로 뒤의 메시지는 그대로 남습니다.</translation>
    </message>
    <message>
        <source>The estimate counts {watts} W for each core while it computes for others.</source>
        <translation>다른 PC를 위해 계산하는 동안 코어당 {watts} W를 쓴다고 보고 추정합니다.</translation>
    </message>
    <message>
        <source>The file of chats was damaged, and is kept as {path}.</source>
        <translation>대화 파일이 손상되어 다음 위치에 따로 보관했습니다: {path}</translation>
    </message>
    <message>
        <source>The firewall was not changed. That needs an administrator&apos;s consent.</source>
        <translation>방화벽을 변경하지 못했습니다. 관리자의 동의가 필요합니다.</translation>
    </message>
    <message>
        <source>The folder with the model&apos;s files</source>
        <translation>모델 파일이 있는 폴더</translation>
    </message>
    <message>
        <source>The graphics card will be tested shortly.</source>
        <translation>곧 그래픽 카드를 검사합니다.</translation>
    </message>
    <message>
        <source>The message has more than {count} characters. Shorten it.</source>
        <translation>메시지가 {count}자를 넘습니다. 내용을 줄이세요.</translation>
    </message>
    <message>
        <source>The message has {count:,} tokens, and this model takes {limit:,}. Shorten it.</source>
        <translation>메시지는 {count:,}토큰인데 이 모델은 {limit:,}토큰까지 받습니다. 메시지를 줄이세요.</translation>
    </message>
    <message>
        <source>The model gets only the parts that best match the message: {places}</source>
        <translation>모델에는 메시지와 가장 잘 맞는 부분만 전달됩니다: {places}</translation>
    </message>
    <message>
        <source>The model is split by expert. Other PCs helping: {count}.</source>
        <translation>모델을 전문가 단위로 나눕니다. 다른 PC {count}대가 돕습니다.</translation>
    </message>
    <message>
        <source>The model is split by layer. Other PCs helping: {count}.</source>
        <translation>모델을 레이어 단위로 나눕니다. 다른 PC {count}대가 돕습니다.</translation>
    </message>
    <message>
        <source>The model needs {needed} of RAM, and this PC has {available} free. Close other programs, or let other PCs help.</source>
        <translation>이 모델에는 RAM이 {needed} 필요한데 이 PC의 여유는 {available}입니다. 다른 프로그램을 닫거나 다른 PC의 도움을 받으세요.</translation>
    </message>
    <message>
        <source>The model needs {needed} of RAM, and this PC has {available} free. Other PCs can help, if you agree.</source>
        <translation>이 모델에는 RAM이 {needed} 필요한데 이 PC의 여유는 {available}입니다. 동의하면 다른 PC가 도울 수 있습니다.</translation>
    </message>
    <message>
        <source>The model refused these messages ({reason}). Change them or the system prompt.</source>
        <translation>모델이 이 메시지를 거부했습니다({reason}). 메시지나 시스템 프롬프트를 바꿔 보세요.</translation>
    </message>
    <message>
        <source>The model will read for about {time} before it answers.</source>
        <translation>모델이 답하기 전에 읽는 데 {time} 정도 걸립니다.</translation>
    </message>
    <message>
        <source>The model will write a new reply.</source>
        <translation>모델이 답변을 새로 작성합니다.</translation>
    </message>
    <message>
        <source>The model&apos;s GGUF file</source>
        <translation>모델의 GGUF 파일</translation>
    </message>
    <message>
        <source>The model&apos;s chat template cannot be read ({reason}). Choose another model.</source>
        <translation>모델의 대화 템플릿을 읽을 수 없습니다({reason}). 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s chat template leaves your messages out. Choose another model.</source>
        <translation>모델의 대화 템플릿이 메시지를 빠뜨립니다. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s chat template needs too much time or memory. Start a new chat.</source>
        <translation>모델의 대화 템플릿이 시간이나 메모리를 너무 많이 씁니다. 새 대화를 시작하세요.</translation>
    </message>
    <message>
        <source>The models&apos; folder</source>
        <translation>모델 폴더</translation>
    </message>
    <message>
        <source>The models&apos; folder {folder} is gone. Plug its drive in, or empty “store” in settings.json.</source>
        <translation>모델 폴더({folder})가 없습니다. 그 드라이브를 연결하거나 settings.json의 ‘store’를 비우세요.</translation>
    </message>
    <message>
        <source>The other PC is off, or the two routers let no connection through. Turn on UPnP in either router, or turn on relaying in Settings on a PC that can be connected to.</source>
        <translation>상대 PC가 꺼져 있거나 두 공유기가 연결을 통과시키지 않습니다. 어느 한쪽 공유기에서 UPnP를 켜거나, 연결을 받을 수 있는 PC의 ‘설정’에서 중계를 켜세요.</translation>
    </message>
    <message>
        <source>The other PCs first load their layers.</source>
        <translation>다른 PC들이 먼저 맡은 레이어를 불러옵니다.</translation>
    </message>
    <message>
        <source>The other PCs receive numbers from which the text of this chat can be recovered. It is encrypted on the way, but their owners could read it.</source>
        <translation>다른 PC는 이 대화의 내용을 복원할 수 있는 숫자를 받습니다. 전송 중에는 암호화되지만 그 PC의 주인은 읽을 수도 있습니다.</translation>
    </message>
    <message>
        <source>The other PCs see this name.</source>
        <translation>다른 PC에 이 이름이 표시됩니다.</translation>
    </message>
    <message>
        <source>The parts</source>
        <translation>전달되는 부분</translation>
    </message>
    <message>
        <source>The plan of your last chat</source>
        <translation>마지막 대화의 실행 계획</translation>
    </message>
    <message>
        <source>The reply in “{title}” has finished.</source>
        <translation>“{title}” 대화의 답변이 끝났습니다.</translation>
    </message>
    <message>
        <source>Their text is not kept.</source>
        <translation>요청의 내용은 보관하지 않습니다.</translation>
    </message>
    <message>
        <source>Theme</source>
        <translation>테마</translation>
    </message>
    <message>
        <source>There are many more on the Models page.</source>
        <translation>모델 페이지에 더 많은 모델이 있습니다.</translation>
    </message>
    <message>
        <source>There is no model {name!r} on this PC.</source>
        <translation>이 PC에 {name!r} 모델이 없습니다.</translation>
    </message>
    <message>
        <source>There is no setting {name!r:.80}. Remove it, or correct its name.</source>
        <translation>{name!r:.80} 설정은 없습니다. 지우거나 이름을 고치세요.</translation>
    </message>
    <message>
        <source>These PCs belong to strangers on the internet.</source>
        <translation>인터넷에 있는 모르는 사람들의 PC입니다.</translation>
    </message>
    <message>
        <source>These are only files, so you cannot chat with them</source>
        <translation>파일 모음이어서 대화할 수 없습니다</translation>
    </message>
    <message>
        <source>These are only files, so you cannot chat with them. Choose another model.</source>
        <translation>파일 모음이어서 대화할 수 없습니다. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>These are the PCs of your private swarm.</source>
        <translation>내 비공개 스웜의 PC들입니다.</translation>
    </message>
    <message>
        <source>Thinking</source>
        <translation>생각</translation>
    </message>
    <message>
        <source>Thinking helps with hard questions, and can take minutes.</source>
        <translation>생각은 어려운 질문에 도움이 되지만 몇 분이 걸릴 수 있습니다.</translation>
    </message>
    <message>
        <source>Thinking: default</source>
        <translation>생각: 기본</translation>
    </message>
    <message>
        <source>Thinking: high</source>
        <translation>생각: 깊게</translation>
    </message>
    <message>
        <source>Thinking: low</source>
        <translation>생각: 짧게</translation>
    </message>
    <message>
        <source>Thinking: medium</source>
        <translation>생각: 보통</translation>
    </message>
    <message>
        <source>Thinking: off</source>
        <translation>생각: 끔</translation>
    </message>
    <message>
        <source>Thinking: on</source>
        <translation>생각: 켬</translation>
    </message>
    <message>
        <source>This PC</source>
        <translation>이 PC</translation>
    </message>
    <message>
        <source>This PC contributes in the green hours. Drag over the grid to change them.</source>
        <translation>이 PC는 초록색으로 표시된 시간에 기여합니다. 칸 위를 드래그해서 바꾸세요.</translation>
    </message>
    <message>
        <source>This PC first downloads {size} of the model.</source>
        <translation>이 PC가 먼저 모델 중 {size}를 다운로드합니다.</translation>
    </message>
    <message>
        <source>This PC has {size}.</source>
        <translation>이 PC에는 {size}가 있습니다.</translation>
    </message>
    <message>
        <source>This PC is in a private swarm, and works only with its members.</source>
        <translation>이 PC는 비공개 스웜에 속해 있으며 그 멤버와만 함께합니다.</translation>
    </message>
    <message>
        <source>This PC is in the open swarm, and works with anyone.</source>
        <translation>이 PC는 공개 스웜에 속해 있으며 누구와도 함께합니다.</translation>
    </message>
    <message>
        <source>This PC is on a new network. Contribute here only if you trust everyone on it.</source>
        <translation>새 네트워크에 연결되었습니다. 이 네트워크의 모든 사람을 믿을 수 있을 때만 기여하세요.</translation>
    </message>
    <message>
        <source>This PC leaves its private swarm, and needs an invite to come back.</source>
        <translation>이 PC는 비공개 스웜에서 나가며, 돌아오려면 초대장이 필요합니다.</translation>
    </message>
    <message>
        <source>This PC reads all {download} of {name} once, and keeps {part} of it, which is as much as it contributes: the part that every chat needs, and then the first layers or experts. You can chat with it only when other PCs run the rest.</source>
        <translation>이 PC는 {name} 전체({download})를 한 번 읽고, 기여하는 양과 같은 {part}만 보관합니다. 모든 대화에 필요한 부분을 먼저, 그다음 앞쪽 레이어나 전문가를 보관합니다. 나머지를 다른 PC가 실행해야 대화할 수 있습니다.</translation>
    </message>
    <message>
        <source>This PC then believes the names that this key gives to models, and may store and run those models for others. Ask its owner whether this is their key:</source>
        <translation>이 PC는 이 키가 붙인 모델 이름을 믿고, 그 모델을 다른 PC를 위해 보관하고 실행할 수 있게 됩니다. 키 주인에게 다음 키가 맞는지 확인하세요:</translation>
    </message>
    <message>
        <source>This PC then downloads its share, within the RAM and disk that you give.</source>
        <translation>참여하면 이 PC는 제공하는 RAM과 디스크 안에서 자기 몫을 다운로드합니다.</translation>
    </message>
    <message>
        <source>This PC then works only with PCs that have your invite, also on your home network.</source>
        <translation>이 PC는 집 네트워크에서도 내 초대장을 가진 PC와만 함께합니다.</translation>
    </message>
    <message>
        <source>This PC will not work with it until you unblock it. The other PCs still do.</source>
        <translation>차단을 해제할 때까지 내 PC는 그 PC와 함께하지 않습니다. 다른 PC들은 계속 함께합니다.</translation>
    </message>
    <message>
        <source>This PC works alone. You can change that under Settings.</source>
        <translation>이 PC는 혼자 동작합니다. ‘설정’에서 바꿀 수 있습니다.</translation>
    </message>
    <message>
        <source>This PC works with the PCs on its own network.</source>
        <translation>이 PC는 같은 네트워크의 PC들과 함께합니다.</translation>
    </message>
    <message>
        <source>This PC {size}</source>
        <translation>이 PC {size}</translation>
    </message>
    <message>
        <source>This PC&apos;s firewall keeps other PCs out. Potluck connects to them instead, which works unless their firewalls block connections too.</source>
        <translation>이 PC의 방화벽이 다른 PC의 연결을 막고 있습니다. Potluck이 대신 먼저 연결하며, 상대의 방화벽까지 막고 있지 않다면 문제없습니다.</translation>
    </message>
    <message>
        <source>This PC: {size} of RAM for models</source>
        <translation>이 PC: 모델에 쓸 수 있는 RAM {size}</translation>
    </message>
    <message>
        <source>This card shares the PC&apos;s RAM, so it adds speed but no memory.</source>
        <translation>이 카드는 PC의 RAM을 함께 쓰므로 속도만 더하고 메모리는 늘리지 않습니다.</translation>
    </message>
    <message>
        <source>This chat</source>
        <translation>이 대화</translation>
    </message>
    <message>
        <source>This chat is longer than the model can read, so its first {count} messages were left out.</source>
        <translation>대화가 모델이 읽을 수 있는 길이보다 길어서 처음 메시지 {count}개를 뺐습니다.</translation>
    </message>
    <message>
        <source>This chat needs {cache} of RAM beside the model, and this PC is {short} short. Other PCs can help, if you agree.</source>
        <translation>이 대화에는 모델 외에 RAM {cache}이(가) 필요한데, 이 PC에는 {short}이(가) 부족합니다. 동의하면 다른 PC들이 도울 수 있습니다.</translation>
    </message>
    <message>
        <source>This chat needs {needed} of RAM, and the PCs that are free have {offered}. Contribute another {short} on any PC, then try again.</source>
        <translation>이 대화에는 RAM이 {needed} 필요한데 지금 쓸 수 있는 PC들에는 {offered}뿐입니다. 어느 PC에서든 {short}를 더 기여한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>This is Potluck&apos;s usual sampling, for a model without a recommended one.</source>
        <translation>권장 값이 없는 모델에 쓰는 Potluck의 기본 샘플링입니다.</translation>
    </message>
    <message>
        <source>This is more than the model can read</source>
        <translation>모델이 읽을 수 있는 양을 넘습니다</translation>
    </message>
    <message>
        <source>This is the sampling that the model&apos;s publisher recommends.</source>
        <translation>모델 배포자가 권장하는 샘플링입니다.</translation>
    </message>
    <message>
        <source>This message is too long for the model. Shorten it, or attach it as a file.</source>
        <translation>이 메시지는 모델에 너무 깁니다. 줄이거나 파일로 첨부하세요.</translation>
    </message>
    <message>
        <source>This model has no experts: each row here is one of its layers.</source>
        <translation>이 모델에는 전문가가 없습니다. 한 줄이 레이어 하나입니다.</translation>
    </message>
    <message>
        <source>This model was not made for chatting. Choose one with “instruct” or “chat” in its name.</source>
        <translation>이 모델은 대화용이 아닙니다. 이름에 ‘instruct’나 ‘chat’이 들어간 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>This sampling is your own, and stays when you change the model.</source>
        <translation>직접 정한 샘플링이며, 모델을 바꿔도 유지됩니다.</translation>
    </message>
    <message>
        <source>Title</source>
        <translation>제목</translation>
    </message>
    <message>
        <source>Today</source>
        <translation>오늘</translation>
    </message>
    <message>
        <source>Together, the PCs run all of them.</source>
        <translation>스웜 전체로는 빠짐없이 실행 중입니다.</translation>
    </message>
    <message>
        <source>Together, the PCs run {count} of the {total}. This PC runs {mine}.</source>
        <translation>모든 PC를 합쳐 {total}개 중 {count}개를 실행합니다. 이 PC는 {mine}개를 실행합니다.</translation>
    </message>
    <message>
        <source>Tokens in a reply</source>
        <translation>답변 최대 토큰</translation>
    </message>
    <message>
        <source>Too large for now</source>
        <translation>지금은 너무 큼</translation>
    </message>
    <message>
        <source>Top-k (0 keeps all)</source>
        <translation>Top-k(0이면 모두 사용)</translation>
    </message>
    <message>
        <source>Top-p</source>
        <translation>Top-p</translation>
    </message>
    <message>
        <source>Trust</source>
        <translation>신뢰</translation>
    </message>
    <message>
        <source>Trust its publisher…</source>
        <translation>게시자 신뢰…</translation>
    </message>
    <message>
        <source>Trust the models that my friend has added</source>
        <translation>친구가 추가한 모델 신뢰</translation>
    </message>
    <message>
        <source>Trust this publisher?</source>
        <translation>이 게시자를 신뢰할까요?</translation>
    </message>
    <message>
        <source>Try again</source>
        <translation>다시 시도</translation>
    </message>
    <message>
        <source>Unblock</source>
        <translation>차단 해제</translation>
    </message>
    <message>
        <source>Unpin</source>
        <translation>고정 해제</translation>
    </message>
    <message>
        <source>Uploading models</source>
        <translation>모델 업로드</translation>
    </message>
    <message>
        <source>Use other PCs only for work that a second PC can check</source>
        <translation>두 번째 PC가 검증할 수 있는 작업에만 다른 PC 사용</translation>
    </message>
    <message>
        <source>Use the token</source>
        <translation>토큰 사용</translation>
    </message>
    <message>
        <source>Use these options for new chats too</source>
        <translation>새 대화에도 이 옵션 사용</translation>
    </message>
    <message>
        <source>Version 0.1</source>
        <translation>버전 0.1</translation>
    </message>
    <message>
        <source>Waiting</source>
        <translation>기다리는 중</translation>
    </message>
    <message>
        <source>Waiting for other PCs</source>
        <translation>다른 PC를 기다리는 중</translation>
    </message>
    <message>
        <source>Waiting until the models&apos; folder has been moved.</source>
        <translation>모델 폴더를 다 옮길 때까지 기다립니다.</translation>
    </message>
    <message>
        <source>Waiting {seconds} s for Hugging Face&apos;s rate limit</source>
        <translation>Hugging Face 요청 한도가 풀리기를 {seconds}초 기다리는 중</translation>
    </message>
    <message>
        <source>Waiting {seconds} s to ask Hugging Face again</source>
        <translation>Hugging Face에 다시 요청하기 전 {seconds}초 기다리는 중</translation>
    </message>
    <message>
        <source>Waiting. This PC is called {name}, and its address is {address}.</source>
        <translation>기다리는 중입니다. 이 PC의 이름은 {name}, 주소는 {address}입니다.</translation>
    </message>
    <message>
        <source>Web pages</source>
        <translation>웹 페이지</translation>
    </message>
    <message>
        <source>Weekly schedule</source>
        <translation>주간 일정</translation>
    </message>
    <message>
        <source>Welcome to Potluck</source>
        <translation>Potluck에 오신 것을 환영합니다</translation>
    </message>
    <message>
        <source>What is on your mind?</source>
        <translation>무엇이 궁금하세요?</translation>
    </message>
    <message>
        <source>What to give</source>
        <translation>제공할 자원</translation>
    </message>
    <message>
        <source>What was given on each of the last 30 days</source>
        <translation>지난 30일 동안 날짜별로 제공한 양</translation>
    </message>
    <message>
        <source>When another of your PCs wants to run a model together</source>
        <translation>다른 PC가 모델을 함께 실행하자고 요청하면</translation>
    </message>
    <message>
        <source>When this PC is busy or short of memory</source>
        <translation>이 PC가 바쁘거나 메모리가 부족할 때</translation>
    </message>
    <message>
        <source>When to pause</source>
        <translation>일시 중지할 때</translation>
    </message>
    <message>
        <source>Which PC runs which layers</source>
        <translation>어느 PC가 어느 레이어를 실행하는지</translation>
    </message>
    <message>
        <source>Which PCs run the model&apos;s experts</source>
        <translation>모델의 전문가를 실행하는 PC 현황</translation>
    </message>
    <message>
        <source>Which model would you like to start with?</source>
        <translation>어떤 모델로 시작할까요?</translation>
    </message>
    <message>
        <source>Who runs what</source>
        <translation>누가 무엇을 실행하나요</translation>
    </message>
    <message>
        <source>Who should this PC work with?</source>
        <translation>이 PC는 누구와 함께할까요?</translation>
    </message>
    <message>
        <source>Who this PC works with</source>
        <translation>함께할 대상</translation>
    </message>
    <message>
        <source>Windows will next ask whether to allow Potluck through its firewall. Choose Allow, so that other PCs can connect to this one.</source>
        <translation>곧 Windows가 Potluck의 방화벽 통과를 허용할지 묻습니다. 다른 PC가 이 PC에 연결할 수 있도록 허용을 선택하세요.</translation>
    </message>
    <message>
        <source>Write a message. Shift+Enter starts a new line.</source>
        <translation>메시지를 입력하세요. 줄 바꿈은 Shift+Enter입니다.</translation>
    </message>
    <message>
        <source>Write again</source>
        <translation>다시 쓰기</translation>
    </message>
    <message>
        <source>Writing…</source>
        <translation>작성 중…</translation>
    </message>
    <message>
        <source>Yesterday</source>
        <translation>어제</translation>
    </message>
    <message>
        <source>You</source>
        <translation>나</translation>
    </message>
    <message>
        <source>You can also drop a model&apos;s folder or GGUF file on this window.</source>
        <translation>모델 폴더나 GGUF 파일을 이 창에 끌어다 놓아도 됩니다.</translation>
    </message>
    <message>
        <source>You can change this under Contribute.</source>
        <translation>‘기여’ 페이지에서 바꿀 수 있습니다.</translation>
    </message>
    <message>
        <source>You can close Potluck meanwhile. The other PCs go on.</source>
        <translation>그동안 Potluck을 닫아도 됩니다. 다른 PC는 계속 진행합니다.</translation>
    </message>
    <message>
        <source>You do not trust the publisher of {name!r}. If you know them, trust them on the Models page.</source>
        <translation>{name!r} 모델의 게시자는 신뢰 목록에 없습니다. 아는 사람이라면 ‘모델’ 페이지에서 신뢰하세요.</translation>
    </message>
    <message>
        <source>You have opened an invite. Join only if you know who sent it: this PC then works only with the members of that swarm.</source>
        <translation>초대장을 열었습니다. 보낸 사람을 아는 경우에만 참여하세요. 참여하면 이 PC는 그 스웜의 멤버와만 함께하게 됩니다.</translation>
    </message>
    <message>
        <source>You helped {name} with a reply of {model}</source>
        <translation>{name}의 {model} 답변 1개를 도왔습니다</translation>
    </message>
    <message>
        <source>You helped {name} with {count} replies of {model}</source>
        <translation>{name}의 {model} 답변 {count}개를 도왔습니다</translation>
    </message>
    <message>
        <source>Your chats will be listed here.</source>
        <translation>대화가 여기에 표시됩니다.</translation>
    </message>
    <message>
        <source>Your invite</source>
        <translation>내 초대장</translation>
    </message>
    <message>
        <source>Your message</source>
        <translation>내 메시지</translation>
    </message>
    <message>
        <source>Your message will be sent when its attachments have been read.</source>
        <translation>첨부 파일을 다 읽으면 메시지를 보냅니다.</translation>
    </message>
    <message>
        <source>Your message will be sent when they are back.</source>
        <translation>PC가 돌아오면 메시지를 보냅니다.</translation>
    </message>
    <message>
        <source>Your old settings are kept as {path}.</source>
        <translation>이전 설정은 다음 위치에 보관했습니다: {path}</translation>
    </message>
    <message>
        <source>Your own chats use what you do not give. Potluck steps aside when another program needs it.</source>
        <translation>내어 주지 않은 메모리는 내 대화에 씁니다. 다른 프로그램에 필요하면 Potluck이 양보합니다.</translation>
    </message>
    <message>
        <source>Your {count} PCs: {size} together</source>
        <translation>내 PC {count}대: 합쳐서 {size}</translation>
    </message>
    <message>
        <source>about {speed} tokens/s</source>
        <translation>초당 약 {speed}토큰</translation>
    </message>
    <message>
        <source>added by you</source>
        <translation>직접 추가함</translation>
    </message>
    <message>
        <source>and {count} more</source>
        <translation>외 {count}개</translation>
    </message>
    <message>
        <source>by {owner}</source>
        <translation>게시자 {owner}</translation>
    </message>
    <message>
        <source>calculations</source>
        <translation>계산 횟수</translation>
    </message>
    <message>
        <source>checked in full by a second PC</source>
        <translation>두 번째 PC가 모두 검증함</translation>
    </message>
    <message>
        <source>computed on this PC</source>
        <translation>이 PC에서 계산</translation>
    </message>
    <message>
        <source>computed with 1 other PC</source>
        <translation>다른 PC 1대와 함께 계산</translation>
    </message>
    <message>
        <source>computed with {count} other PCs</source>
        <translation>다른 PC {count}대와 함께 계산</translation>
    </message>
    <message>
        <source>cut off at the length that Options allows</source>
        <translation>옵션에서 정한 길이에 이르러 끊김</translation>
    </message>
    <message>
        <source>cut off, because the chat is too long for this model</source>
        <translation>대화가 이 모델에 너무 길어 중간에 끊김</translation>
    </message>
    <message>
        <source>ddd, MMM d</source>
        <translation>M월 d일 (ddd)</translation>
    </message>
    <message>
        <source>from Potluck&apos;s catalogue</source>
        <translation>Potluck 카탈로그의 모델</translation>
    </message>
    <message>
        <source>licence not stated</source>
        <translation>라이선스 표기 없음</translation>
    </message>
    <message>
        <source>may be wrong</source>
        <translation>틀렸을 수 있음</translation>
    </message>
    <message>
        <source>no second PC checked this reply</source>
        <translation>이 답변을 검증한 다른 PC 없음</translation>
    </message>
    <message>
        <source>no second PC could check some parts of this reply</source>
        <translation>이 답변의 일부는 다른 PC가 검증하지 못함</translation>
    </message>
    <message>
        <source>not available now</source>
        <translation>지금 사용할 수 없음</translation>
    </message>
    <message>
        <source>not signed by anyone you trust</source>
        <translation>신뢰하는 사람의 서명 없음</translation>
    </message>
    <message>
        <source>not tested yet</source>
        <translation>아직 시험하지 않음</translation>
    </message>
    <message>
        <source>of CPU time</source>
        <translation>CPU 시간</translation>
    </message>
    <message>
        <source>of energy (estimated)</source>
        <translation>전력량(추정치)</translation>
    </message>
    <message>
        <source>of models sent</source>
        <translation>보낸 모델 데이터</translation>
    </message>
    <message>
        <source>of your replies that others helped with</source>
        <translation>다른 PC가 도운 내 답변</translation>
    </message>
    <message>
        <source>off</source>
        <translation>꺼짐</translation>
    </message>
    <message>
        <source>on</source>
        <translation>켜짐</translation>
    </message>
    <message>
        <source>on the network</source>
        <translation>네트워크에 있음</translation>
    </message>
    <message>
        <source>on this PC</source>
        <translation>이 PC에 있음</translation>
    </message>
    <message>
        <source>on your PCs</source>
        <translation>내 PC들에 있음</translation>
    </message>
    <message>
        <source>replies that this PC helped with</source>
        <translation>이 PC가 도운 답변</translation>
    </message>
    <message>
        <source>signed by {key}, whom you trust</source>
        <translation>신뢰하는 키 {key}의 서명</translation>
    </message>
    <message>
        <source>spot-checked for wrong results</source>
        <translation>결과를 표본 검증함</translation>
    </message>
    <message>
        <source>stopped</source>
        <translation>중지됨</translation>
    </message>
    <message>
        <source>stopped, because it kept repeating itself</source>
        <translation>같은 말을 계속 반복해서 중지됨</translation>
    </message>
    <message>
        <source>to download</source>
        <translation>다운로드 필요</translation>
    </message>
    <message>
        <source>today, {time}</source>
        <translation>오늘 {time}</translation>
    </message>
    <message>
        <source>wrote {count} at {speed}/s</source>
        <translation>{count}개를 초당 {speed}개로 씀</translation>
    </message>
    <message>
        <source>yesterday, {time}</source>
        <translation>어제 {time}</translation>
    </message>
    <message>
        <source>{asker} wants to run {name} ({size}) on your PCs. This PC would download a part of it, within the {ram} of RAM and {disk} of disk that it gives.</source>
        <translation>{asker}에서 {name}({size}) 모델을 여러 PC로 함께 실행하려고 합니다. 이 PC는 제공 중인 RAM {ram}, 디스크 {disk} 안에서 일부를 내려받게 됩니다.</translation>
    </message>
    <message>
        <source>{asker} wants to run {name}, which needs a Hugging Face token. Use this PC&apos;s token for it?</source>
        <translation>{asker}에서 실행하려는 {name} 모델에는 Hugging Face 토큰이 필요합니다. 이 PC의 토큰을 사용할까요?</translation>
    </message>
    <message>
        <source>{count} PCs give {size} together</source>
        <translation>PC {count}대가 모두 {size} 제공</translation>
    </message>
    <message>
        <source>{count} PCs, and none gives RAM now</source>
        <translation>PC {count}대, 지금은 제공하는 RAM이 없습니다</translation>
    </message>
    <message>
        <source>{count} characters</source>
        <translation>{count}자</translation>
    </message>
    <message>
        <source>{count} downloads a month</source>
        <translation>월 {count}회 다운로드</translation>
    </message>
    <message>
        <source>{count} earlier characters …</source>
        <translation>앞의 {count}자 …</translation>
    </message>
    <message>
        <source>{count} h</source>
        <translation>{count}시간</translation>
    </message>
    <message>
        <source>{count} hours</source>
        <translation>{count}시간</translation>
    </message>
    <message>
        <source>{count} min</source>
        <translation>{count}분</translation>
    </message>
    <message>
        <source>{count} minutes</source>
        <translation>{count}분</translation>
    </message>
    <message>
        <source>{count} pages</source>
        <translation>{count}쪽</translation>
    </message>
    <message>
        <source>{count} s</source>
        <translation>{count}초</translation>
    </message>
    <message>
        <source>{count} seconds</source>
        <translation>{count}초</translation>
    </message>
    <message>
        <source>{count} tokens</source>
        <translation>{count}토큰</translation>
    </message>
    <message>
        <source>{count} tokens a second</source>
        <translation>초당 {count}토큰</translation>
    </message>
    <message>
        <source>{count} without text</source>
        <translation>{count}쪽은 텍스트 없음</translation>
    </message>
    <message>
        <source>{count}B parameters</source>
        <translation>매개변수 {count}B개</translation>
    </message>
    <message>
        <source>{done} of {total}</source>
        <translation>{total} 중 {done}</translation>
    </message>
    <message>
        <source>{done} of {total} on disk</source>
        <translation>디스크에 {total} 중 {done}</translation>
    </message>
    <message>
        <source>{folder} is read-only, so nothing more can be stored for others. Move the models&apos; folder on the Contribute page.</source>
        <translation>{folder} 폴더가 읽기 전용이어서 다른 PC를 위해 더 보관할 수 없습니다. ‘기여’ 페이지에서 모델 폴더를 옮기세요.</translation>
    </message>
    <message>
        <source>{folder} overlaps with the models&apos; present folder. Choose another.</source>
        <translation>{folder} 폴더는 지금의 모델 폴더와 겹칩니다. 다른 폴더를 선택하세요.</translation>
    </message>
    <message>
        <source>{host} sends a wrong answer. Sign in to your network if it asks for that, or check your proxy.</source>
        <translation>{host}에서 잘못된 응답이 옵니다. 네트워크에 로그인이 필요하면 로그인하고, 아니면 프록시를 확인하세요.</translation>
    </message>
    <message>
        <source>{name} arrived damaged several times. Try again later.</source>
        <translation>{name} 파일이 여러 번 손상된 채 다운로드되었습니다. 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>{name} can guess ahead for this model. The replies stay the same, and usually come faster.</source>
        <translation>{name} 모델이 이 모델의 다음 토큰을 미리 추측할 수 있습니다. 답변 내용은 같고, 대개 더 빨라집니다.</translation>
    </message>
    <message>
        <source>{name} gives nothing</source>
        <translation>{name} 기여 안 함</translation>
    </message>
    <message>
        <source>{name} is not used, since its test never finished.</source>
        <translation>{name}: 검사가 끝나지 못해 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>{name} is pausing, because {reason}.</source>
        <translation>{name}에서 기여를 일시 중지합니다: {reason}.</translation>
    </message>
    <message>
        <source>{name} is ready on your PCs.</source>
        <translation>{name} 모델이 준비되었습니다.</translation>
    </message>
    <message>
        <source>{name} is using this PC now, for {model}.</source>
        <translation>지금 {name}에서 이 PC로 {model} 모델을 사용하고 있습니다.</translation>
    </message>
    <message>
        <source>{name} licence</source>
        <translation>{name} 라이선스</translation>
    </message>
    <message>
        <source>{name} takes up to {size} here. Your chats with it stay.</source>
        <translation>{name} 모델은 이 PC에서 최대 {size}를 차지합니다. 이 모델과 나눈 대화는 남습니다.</translation>
    </message>
    <message>
        <source>{name} {size} (offline or paused)</source>
        <translation>{name} {size}(오프라인 또는 일시 중지)</translation>
    </message>
    <message>
        <source>{name}, from line {numbers}</source>
        <translation>{name}, {numbers}번째 줄부터</translation>
    </message>
    <message>
        <source>{name}, page {numbers}</source>
        <translation>{name}, {numbers}쪽</translation>
    </message>
    <message>
        <source>{name}: 1 layer</source>
        <translation>{name}: 레이어 1개</translation>
    </message>
    <message>
        <source>{name}: no part matches</source>
        <translation>{name}: 맞는 부분 없음</translation>
    </message>
    <message>
        <source>{name}: runs {count} of its {total} experts.</source>
        <translation>{name}: 전문가 {total}개 중 {count}개를 실행합니다.</translation>
    </message>
    <message>
        <source>{name}: runs {count} of its {total} layers.</source>
        <translation>{name}: 레이어 {total}개 중 {count}개를 실행합니다.</translation>
    </message>
    <message>
        <source>{name}: stores {size} for others.</source>
        <translation>{name}: 다른 PC를 위해 {size}를 보관합니다.</translation>
    </message>
    <message>
        <source>{name}: {count} experts</source>
        <translation>{name}: 전문가 {count}개</translation>
    </message>
    <message>
        <source>{name}: {count} layers</source>
        <translation>{name}: 레이어 {count}개</translation>
    </message>
    <message>
        <source>{online} of your {count} PCs online: {size}</source>
        <translation>내 PC {count}대 중 {online}대 온라인: {size}</translation>
    </message>
    <message>
        <source>{problem}</source>
        <translation>{problem}</translation>
    </message>
    <message>
        <source>{repository} needs a login. Accept its licence on its page, download it, and add its folder.</source>
        <translation>{repository} 모델은 로그인이 필요합니다. 모델 페이지에서 라이선스에 동의하고 직접 다운로드한 뒤 그 폴더를 추가하세요.</translation>
    </message>
    <message>
        <source>{size} in use.</source>
        <translation>{size} 사용 중.</translation>
    </message>
    <message>
        <source>{size} of RAM</source>
        <translation>메모리 {size}</translation>
    </message>
    <message>
        <source>{size} of it is a graphics card&apos;s</source>
        <translation>그중 {size}는 그래픽 카드 메모리</translation>
    </message>
    <message>
        <source>{size} of the model are missing here. Download it again, or start a PC that has it. {hint}</source>
        <translation>모델 중 {size}가 이 PC에 없습니다. 다시 다운로드하거나 모델이 있는 PC를 켜세요. {hint}</translation>
    </message>
    <message>
        <source>{size} of the model are on no connected PC. Contribute on a PC that has all of it. {hint}</source>
        <translation>모델 중 {size}가 연결된 어느 PC에도 없습니다. 모델 전체가 있는 PC에서 기여를 켜세요. {hint}</translation>
    </message>
    <message>
        <source>{size} on disk</source>
        <translation>디스크 {size} 사용</translation>
    </message>
    <message>
        <source>{size} to download</source>
        <translation>다운로드 {size}</translation>
    </message>
    <message>
        <source>{size} · in the folder of {program}</source>
        <translation>{size} · {program} 폴더에 있음</translation>
    </message>
    <message>
        <source>{source} is not a model&apos;s name, page or folder. A name looks like {example}.</source>
        <translation>{source}: 모델의 이름, 페이지, 폴더 중 어느 것도 아닙니다. 이름은 {example} 같은 형식입니다.</translation>
    </message>
    <message>
        <source>{time} left</source>
        <translation>{time} 남음</translation>
    </message>
    <message>
        <source>{title} (edited)</source>
        <translation>{title} (수정됨)</translation>
    </message>
    <message>
        <source>{used} of {all} tokens</source>
        <translation>{all}토큰 중 {used}</translation>
    </message>
    <message>
        <source>“{title}” will be gone for good.</source>
        <translation>“{title}” 대화가 영구히 삭제됩니다.</translation>
    </message>
    <message>
        <source>… and {count} more</source>
        <translation>… 외 {count}개</translation>
    </message>
    <message>
        <source>… and {count} more characters</source>
        <translation>… 외 {count}자</translation>
    </message>
</context>
<context>
    <name>Activity</name>
    <message>
        <source>Checking</source>
        <translation>확인 중</translation>
    </message>
    <message>
        <source>Donors are taking their layers</source>
        <translation>다른 PC들이 맡은 레이어를 불러오는 중</translation>
    </message>
    <message>
        <source>Downloading</source>
        <translation>다운로드 중</translation>
    </message>
    <message>
        <source>Fetching</source>
        <translation>다른 PC에서 다운로드 중</translation>
    </message>
    <message>
        <source>Loading</source>
        <translation>불러오는 중</translation>
    </message>
    <message>
        <source>Moving</source>
        <translation>옮기는 중</translation>
    </message>
    <message>
        <source>Packing</source>
        <translation>준비 중</translation>
    </message>
    <message>
        <source>Publishing</source>
        <translation>게시하는 중</translation>
    </message>
    <message>
        <source>Reading</source>
        <translation>대화를 읽는 중</translation>
    </message>
    <message>
        <source>Scoring</source>
        <translation>점수를 매기는 중</translation>
    </message>
    <message>
        <source>Starting</source>
        <translation>시작하는 중</translation>
    </message>
    <message>
        <source>Verifying</source>
        <translation>검증 중</translation>
    </message>
    <message>
        <source>Waiting for donors</source>
        <translation>다른 PC를 기다리는 중</translation>
    </message>
    <message>
        <source>Writing</source>
        <translation>쓰는 중</translation>
    </message>
</context>
<context>
    <name>ChatCode</name>
    <message>
        <source>A tool call&apos;s arguments are nested too deeply. Flatten them.</source>
        <translation>도구 호출의 인수가 너무 깊이 중첩되어 있습니다. 중첩을 줄이세요.</translation>
    </message>
    <message>
        <source>That is not a chat template in Jinja. Give the model&apos;s chat_template.jinja or tokenizer_config.json.</source>
        <translation>Jinja 대화 템플릿이 아닙니다. 모델의 chat_template.jinja나 tokenizer_config.json을 지정하세요.</translation>
    </message>
    <message>
        <source>The API cannot listen on port {port}, which may be in use. Choose another port.</source>
        <translation>API가 {port}번 포트를 열 수 없습니다. 이미 사용 중일 수 있으니 다른 포트를 선택하세요.</translation>
    </message>
    <message>
        <source>The API is not encrypted, so it listens only on loopback, which {host} is not. Use 127.0.0.1, or serve your home network after `potluck set api_network on`.</source>
        <translation>API는 암호화되지 않으므로 루프백에서만 수신하는데 {host}은(는) 루프백이 아닙니다. 127.0.0.1을 쓰거나 `potluck set api_network on`으로 홈 네트워크에 제공하세요.</translation>
    </message>
    <message>
        <source>The API serves your home network, and its traffic is not encrypted. Others on that network could read the chats and the key.</source>
        <translation>API를 홈 네트워크에 제공하고 있으며 통신은 암호화되지 않습니다. 그 네트워크의 다른 사람이 채팅과 키를 읽을 수 있습니다.</translation>
    </message>
    <message>
        <source>The chat template cannot be read as Jinja ({reason}). Give another with `potluck add --chat-template`.</source>
        <translation>대화 템플릿을 Jinja로 읽을 수 없습니다({reason}). `potluck add --chat-template`으로 다른 템플릿을 지정하세요.</translation>
    </message>
    <message>
        <source>The message that is to be continued does not fit the schema. Correct its start.</source>
        <translation>이어 쓸 메시지가 스키마에 맞지 않습니다. 시작 부분을 고치세요.</translation>
    </message>
    <message>
        <source>The model was added without its next-token head, which only makes it faster. {reason}</source>
        <translation>다음 토큰 헤드 없이 모델을 추가했습니다. 이 헤드는 속도에만 영향을 줍니다. {reason}</translation>
    </message>
    <message>
        <source>The model&apos;s chat template does not show a last reply, so it cannot be continued.</source>
        <translation>모델의 대화 템플릿이 마지막 답변을 보여 주지 않아 이어 쓸 수 없습니다.</translation>
    </message>
    <message>
        <source>The model&apos;s chat template failed: {reason}. Change the messages, or use --raw.</source>
        <translation>모델의 대화 템플릿이 실패했습니다({reason}). 메시지를 바꾸거나 --raw를 사용하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s chat template leaves the messages out of the prompt. Give another with `potluck add --chat-template`.</source>
        <translation>모델의 대화 템플릿이 메시지를 프롬프트에 넣지 않습니다. `potluck add --chat-template`으로 다른 템플릿을 지정하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s chat template needs too much time or memory. Shorten the chat, or use --raw.</source>
        <translation>모델의 대화 템플릿이 시간이나 메모리를 너무 많이 씁니다. 대화를 줄이거나 --raw를 사용하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s tokenizer.json cannot be read ({reason}). Get it again.</source>
        <translation>모델의 tokenizer.json을 읽을 수 없습니다({reason}). 다시 다운로드하세요.</translation>
    </message>
    <message>
        <source>The prompt is empty. Give some text.</source>
        <translation>프롬프트가 비어 있습니다. 내용을 입력하세요.</translation>
    </message>
    <message>
        <source>The reply could not be kept to its schema. Simplify the schema, or try again. {reason}</source>
        <translation>답변을 스키마에 맞추지 못했습니다. 스키마를 단순하게 하거나 다시 시도하세요. {reason}</translation>
    </message>
    <message>
        <source>The reply fills the model&apos;s context, so it cannot be continued. Start a new chat.</source>
        <translation>답변이 모델의 컨텍스트를 가득 채워 이어 쓸 수 없습니다. 새 대화를 시작하세요.</translation>
    </message>
    <message>
        <source>The schemas cannot be followed together ({reason}). Simplify them.</source>
        <translation>스키마들을 함께 따를 수 없습니다({reason}). 단순하게 하세요.</translation>
    </message>
    <message>
        <source>The text has a special token that the model has no weights for. Remove it.</source>
        <translation>모델에 가중치가 없는 특수 토큰이 글에 들어 있습니다. 그 토큰을 지우세요.</translation>
    </message>
    <message>
        <source>The text has about {count:,} tokens, and this model&apos;s context length is {limit:,}. Shorten it.</source>
        <translation>글은 약 {count:,}토큰인데 이 모델의 컨텍스트 길이는 {limit:,}토큰입니다. 글을 줄이세요.</translation>
    </message>
    <message>
        <source>The text has fewer than two tokens, so there is nothing to score.</source>
        <translation>글이 두 토큰보다 짧아서 평가할 내용이 없습니다.</translation>
    </message>
    <message>
        <source>The text has more than {limit:,} characters. Shorten it.</source>
        <translation>글이 {limit:,}자를 넘습니다. 내용을 줄이세요.</translation>
    </message>
    <message>
        <source>The text has {count:,} tokens, and this model takes {limit:,}. Shorten it, or start a new chat.</source>
        <translation>글은 {count:,}토큰인데 이 모델은 {limit:,}토큰까지 받습니다. 줄이거나 새 대화를 시작하세요.</translation>
    </message>
    <message>
        <source>The tokenizer has more tokens than the model. Use the one that came with the weights.</source>
        <translation>토크나이저의 토큰이 모델보다 많습니다. 가중치와 함께 제공된 토크나이저를 사용하세요.</translation>
    </message>
    <message>
        <source>This model cannot stop thinking, so it thinks as little as it can.</source>
        <translation>이 모델은 생각을 끌 수 없어 최소한으로만 생각합니다.</translation>
    </message>
    <message>
        <source>This model has no chat template. Give it one with `potluck add {model} --chat-template FILE`, use --raw, or choose an instruct model.</source>
        <translation>이 모델에는 대화 템플릿이 없습니다. `potluck add {model} --chat-template FILE`로 템플릿을 지정하거나, --raw를 사용하거나, 대화용(instruct) 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s chat template has no levels of thinking, so thinking is simply on.</source>
        <translation>이 모델의 대화 템플릿에는 생각 단계가 없어 생각을 켜기만 합니다.</translation>
    </message>
    <message>
        <source>This model&apos;s chat template has no switch for thinking, so it answers as usual.</source>
        <translation>이 모델의 대화 템플릿에는 생각을 켜고 끄는 기능이 없어 평소대로 답합니다.</translation>
    </message>
    <message>
        <source>This model&apos;s chat template has no tool calls that Potluck can read. Leave the tools out, or choose another model.</source>
        <translation>이 모델의 대화 템플릿에는 Potluck이 읽을 수 있는 도구 호출 형식이 없습니다. 도구를 빼거나 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s pack is malformed ({reason}). Add the model again.</source>
        <translation>이 모델의 팩 형식이 잘못되었습니다({reason}). 모델을 다시 추가하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s tokens are numbered below {limit:,}. Use its tokenizer.</source>
        <translation>이 모델의 토큰 번호는 {limit:,}보다 작아야 합니다. 이 모델의 토크나이저를 사용하세요.</translation>
    </message>
    <message>
        <source>Waiting for another reply to finish.</source>
        <translation>다른 답변이 끝나기를 기다리는 중입니다.</translation>
    </message>
    <message>
        <source>{drafter} cannot guess ahead for {model}, because it has another tokenizer. Choose another drafter.</source>
        <translation>{drafter} 모델은 토크나이저가 달라서 {model} 모델의 다음 토큰을 미리 추측할 수 없습니다. 다른 초안 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>{drafter} is neither a model nor a next-token head that fits {model}. Choose another drafter.</source>
        <translation>{drafter} 항목은 모델도 아니고 {model} 모델에 맞는 다음 토큰 헤드도 아닙니다. 다른 초안 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>{path} was written by a newer Potluck. Update this one.</source>
        <translation>{path} 파일은 더 새로운 버전의 Potluck에서 저장되었습니다. Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>{variable} is {value}. Set it to a number from 0 to {largest:,.0f}.</source>
        <translation>{variable}의 값이 {value}입니다. 0부터 {largest:,.0f}까지의 숫자로 설정하세요.</translation>
    </message>
</context>
<context>
    <name>ClientCode</name>
    <message>
        <source>A PC gave a wrong result, so the reply is being computed again.</source>
        <translation>어떤 PC가 틀린 결과를 보내 답변을 다시 계산하고 있습니다.</translation>
    </message>
    <message>
        <source>A PC gave a wrong result, so this reply cannot be trusted. Regenerate it.</source>
        <translation>어떤 PC가 틀린 결과를 보내서 이 답변은 믿을 수 없습니다. 다시 생성하세요.</translation>
    </message>
    <message>
        <source>No second PC can check this reply any more, so it ends here. Regenerate it, or allow replies that cannot be checked.</source>
        <translation>이 답변을 검증할 두 번째 PC가 더는 없어 여기서 끝냅니다. 다시 생성하거나, 검증할 수 없는 답변을 허용하세요.</translation>
    </message>
    <message>
        <source>No second PC can repeat some of this reply, so it is unchecked.</source>
        <translation>이 답변의 일부를 다시 계산해 줄 다른 PC가 없어서 검증하지 못했습니다.</translation>
    </message>
    <message>
        <source>No second PC has all that the other PCs run, so their work cannot be checked.</source>
        <translation>다른 PC가 실행하는 부분을 모두 가진 두 번째 PC가 없어, 그 작업은 검증할 수 없습니다.</translation>
    </message>
    <message>
        <source>No second PC has the parts of this model that other PCs would run, so their work could not be checked. Download the model, contribute on another PC, or allow replies that cannot be checked.</source>
        <translation>다른 PC가 실행할 모델 부분을 가진 두 번째 PC가 없어 그 작업을 검증할 수 없습니다. 모델을 다운로드하거나, 다른 PC에서 기여하거나, 검증할 수 없는 답변을 허용하세요.</translation>
    </message>
    <message>
        <source>Nobody runs {missing} of the model&apos;s {count} experts, so {size} are missing. Another {size} of RAM would cover them: contribute it on a PC, or pass {flags} here.</source>
        <translation>모델의 전문가 {count}개 중 {missing}개를 실행하는 PC가 없어 {size}가 모자랍니다. RAM이 {size} 더 있으면 됩니다. 다른 PC에서 기여하거나, 이 PC에서 {flags} 옵션을 지정하세요.</translation>
    </message>
    <message>
        <source>Some of the model&apos;s experts are on no PC in sight. Start a PC that has them.</source>
        <translation>모델의 전문가 일부가 보이는 어느 PC에도 없습니다. 그 전문가를 가진 PC를 켜세요.</translation>
    </message>
    <message>
        <source>Some of the model&apos;s layers are on no PC in sight. Start a PC that has them.</source>
        <translation>모델의 일부 레이어를 가진 PC가 보이지 않습니다. 그 레이어가 있는 PC를 켜세요.</translation>
    </message>
    <message>
        <source>Some of the text was wrong. The reply goes on from its last right token.</source>
        <translation>일부 내용이 틀렸습니다. 마지막으로 맞는 토큰부터 답변을 이어 갑니다.</translation>
    </message>
    <message>
        <source>The connection to the donor was lost.</source>
        <translation>기여 PC와의 연결이 끊어졌습니다.</translation>
    </message>
    <message>
        <source>The donor answered what was not asked.</source>
        <translation>상대 PC가 요청하지 않은 응답을 보냈습니다.</translation>
    </message>
    <message>
        <source>The donor does not take the layers that it was asked for.</source>
        <translation>상대 PC가 요청한 레이어를 맡지 않습니다.</translation>
    </message>
    <message>
        <source>The donor has left.</source>
        <translation>상대 PC가 나갔습니다.</translation>
    </message>
    <message>
        <source>The donor has stopped fetching its layers.</source>
        <translation>상대 PC가 맡은 레이어를 더 이상 받아 오지 못하고 있습니다.</translation>
    </message>
    <message>
        <source>The donor sent a result of the wrong size.</source>
        <translation>상대 PC가 크기가 맞지 않는 결과를 보냈습니다.</translation>
    </message>
    <message>
        <source>The model&apos;s experts need {needed} of RAM, and this PC has {available} for them. Free some memory, raise --ram, or contribute on other PCs.</source>
        <translation>모델의 전문가에는 RAM이 {needed} 필요한데, 이 PC에서 쓸 수 있는 양은 {available}입니다. 메모리를 확보하거나, --ram을 늘리거나, 다른 PC에서 기여하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s experts need {needed} of RAM, and this PC has {available} for them. Other PCs can run them, if you agree with --split experts.</source>
        <translation>모델의 전문가에는 RAM이 {needed} 필요한데, 이 PC에서 쓸 수 있는 양은 {available}입니다. --split experts로 동의하면 다른 PC가 실행할 수 있습니다.</translation>
    </message>
    <message>
        <source>The model&apos;s layers need {needed} of RAM, and this PC has {available} for them. Free some memory, raise --ram, or contribute on other PCs.</source>
        <translation>모델의 레이어에는 RAM이 {needed} 필요한데, 이 PC에서 쓸 수 있는 양은 {available}입니다. 메모리를 확보하거나, --ram을 늘리거나, 다른 PC에서 기여하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s layers need {needed} of RAM, and this PC has {available} for them. Other PCs can run them, if you agree with --split layers.</source>
        <translation>모델의 레이어에는 RAM이 {needed} 필요한데, 이 PC에서 쓸 수 있는 양은 {available}입니다. --split layers로 동의하면 다른 PC가 실행할 수 있습니다.</translation>
    </message>
    <message>
        <source>The model&apos;s {count} layers need {needed} of RAM for this conversation, and the PCs that are free to run them have room for {offered}. Contribute another {short} on a PC, or pass {flags} here.</source>
        <translation>이 대화에서는 모델의 레이어 {count}개에 RAM {needed}이(가) 필요하지만, 실행할 수 있는 PC들에는 {offered}만 들어갑니다. 다른 PC에서 {short}을(를) 더 기여하거나 이 PC에서 {flags} 옵션을 지정하세요.</translation>
    </message>
    <message>
        <source>These PCs gave different results, and this PC could not recompute them: {donors}. Regenerate the reply.</source>
        <translation>다음 PC들의 결과가 서로 다르고, 이 PC에서는 다시 계산할 수 없었습니다: {donors}. 답변을 다시 생성하세요.</translation>
    </message>
    <message>
        <source>This conversation needs {cache} of RAM beside the model, and this PC is {short} short. Free some memory, or shorten the conversation.</source>
        <translation>이 대화에는 모델 외에 RAM {cache}이(가) 필요한데, 이 PC에는 {short}이(가) 부족합니다. 메모리를 비우거나 대화를 줄이세요.</translation>
    </message>
    <message>
        <source>This conversation needs {cache} of RAM beside the model, and this PC is {short} short. Other PCs can hold it, if you agree with --split layers.</source>
        <translation>이 대화에는 모델 외에 RAM {cache}이(가) 필요한데, 이 PC에는 {short}이(가) 부족합니다. --split layers로 동의하면 다른 PC들이 맡을 수 있습니다.</translation>
    </message>
    <message>
        <source>This model is dense, and has no experts to split. Use --split layers.</source>
        <translation>이 모델에는 나눌 전문가가 없습니다. --split layers를 사용하세요.</translation>
    </message>
    <message>
        <source>Waiting for {donors} to come back, for up to two minutes. The reply then goes on.</source>
        <translation>{donors}이(가) 돌아오기를 최대 2분 동안 기다립니다. 돌아오면 답변을 이어 갑니다.</translation>
    </message>
    <message>
        <source>{allowed} of RAM may be used, but only {free} is free. Using more would slow this PC down.</source>
        <translation>RAM을 {allowed}까지 쓸 수 있게 되어 있지만 여유는 {free}뿐입니다. 그보다 많이 쓰면 이 PC가 느려집니다.</translation>
    </message>
    <message>
        <source>{donors} gave a wrong result and is now blocked, so this reply cannot be trusted. Regenerate it.</source>
        <translation>{donors}에서 틀린 결과를 보내 차단했습니다. 이 답변은 믿을 수 없으니 다시 생성하세요.</translation>
    </message>
    <message>
        <source>{donors} gave a wrong result and is now blocked. The reply goes on without it.</source>
        <translation>{donors}에서 틀린 결과를 보내 차단했습니다. 그 PC 없이 답변을 이어 갑니다.</translation>
    </message>
    <message>
        <source>{donor}: {trouble}</source>
        <translation>{donor}: {trouble}</translation>
    </message>
    <message>
        <source>{leaving} It finishes what nobody else can take over.</source>
        <translation>{leaving} 다른 PC가 넘겨받을 수 없는 작업은 끝까지 처리합니다.</translation>
    </message>
</context>
<context>
    <name>CommonCode</name>
    <message>
        <source>Internal error ({kind}: {detail}). Please report it, with potluck.log.</source>
        <translation>내부 오류({kind}: {detail}). potluck.log와 함께 알려 주세요.</translation>
    </message>
    <message>
        <source>Stopped.</source>
        <translation>중지했습니다.</translation>
    </message>
    <message>
        <source>This PC ran out of memory. Close other programs, or use a shorter text or a smaller model.</source>
        <translation>이 PC의 메모리가 부족합니다. 다른 프로그램을 닫거나 더 짧은 글 또는 더 작은 모델을 사용하세요.</translation>
    </message>
    <message>
        <source>{reason}. Check that it exists, has room and may be used.</source>
        <translation>{reason}. 해당 항목이 있는지, 공간과 사용 권한이 있는지 확인하세요.</translation>
    </message>
    <message>
        <source>{reason}: {path}. A file is needed there.</source>
        <translation>파일이 아니라 폴더입니다({reason}): {path}. 그 자리에는 파일이 있어야 합니다.</translation>
    </message>
    <message>
        <source>{reason}: {path}. Check its spelling, and that its drive is connected.</source>
        <translation>경로를 찾을 수 없습니다({reason}): {path}. 철자가 맞는지, 드라이브가 연결되어 있는지 확인하세요.</translation>
    </message>
    <message>
        <source>{reason}: {path}. Check that it exists, has room and may be used.</source>
        <translation>{reason}: {path}. 해당 항목이 있는지, 공간과 사용 권한이 있는지 확인하세요.</translation>
    </message>
    <message>
        <source>{reason}: {path}. Check that you may use it, and that no other program has it open.</source>
        <translation>접근할 수 없습니다({reason}): {path}. 사용 권한이 있는지, 다른 프로그램이 열고 있지 않은지 확인하세요.</translation>
    </message>
    <message>
        <source>{reason}: {path}. Free some space on that drive.</source>
        <translation>공간이 부족합니다({reason}): {path}. 그 드라이브의 공간을 확보하세요.</translation>
    </message>
    <message>
        <source>{reason}: {path}. Use a shorter path.</source>
        <translation>경로가 너무 깁니다({reason}): {path}. 더 짧은 경로를 사용하세요.</translation>
    </message>
    <message>
        <source>{sentences}</source>
        <translation>{sentences}</translation>
    </message>
    <message>
        <source>{text}</source>
        <translation>{text}</translation>
    </message>
</context>
<context>
    <name>ConfigCode</name>
    <message>
        <source>A name in {path} is not valid Unicode. Rename that file or folder.</source>
        <translation>{path} 경로에 올바른 유니코드가 아닌 이름이 있습니다. 그 파일이나 폴더의 이름을 바꾸세요.</translation>
    </message>
    <message>
        <source>In {path}, the format {text!r:.40} is not one that Potluck writes. Set it to {format}.</source>
        <translation>{path}의 format 값({text!r:.40})은 Potluck이 쓰는 형식이 아닙니다. 다음 값으로 고치세요: {format}.</translation>
    </message>
    <message>
        <source>In {path}: {reason}</source>
        <translation>{path} 파일: {reason}</translation>
    </message>
    <message>
        <source>POTLUCK_HOME is {text!r:.80}, which names no folder. Set it to a folder&apos;s full path.</source>
        <translation>POTLUCK_HOME 값({text!r:.80})은 폴더를 가리키지 않습니다. 폴더의 전체 경로로 설정하세요.</translation>
    </message>
    <message>
        <source>Potluck keeps its files in {path}, but a file or a broken link is in the way. Move that away, or set POTLUCK_HOME to a folder.</source>
        <translation>Potluck은 {path}에 파일을 보관하는데, 그 자리에 파일이나 끊어진 링크가 있습니다. 그것을 옮기거나 POTLUCK_HOME을 폴더로 설정하세요.</translation>
    </message>
    <message>
        <source>That setting cannot be set. Move the store with `potluck store move`.</source>
        <translation>이 설정은 직접 바꿀 수 없습니다. 모델 폴더는 `potluck store move`로 옮기세요.</translation>
    </message>
    <message>
        <source>The comma in {text!r:.80} could mean two things. Leave it out, or use a point.</source>
        <translation>{text!r:.80}의 쉼표는 두 가지로 읽힐 수 있습니다. 쉼표를 빼거나 소수점을 쓰세요.</translation>
    </message>
    <message>
        <source>The setting {name} is wrong: {reason}</source>
        <translation>{name} 설정이 잘못되었습니다. {reason}</translation>
    </message>
    <message>
        <source>The settings file had a mistake and was written anew. The old one is kept as {path}.</source>
        <translation>설정 파일에 잘못된 내용이 있어 새로 저장했습니다. 이전 파일은 다음 위치에 보관했습니다: {path}</translation>
    </message>
    <message>
        <source>There is no setting {name!r:.80}. See `potluck set` for their names.</source>
        <translation>{name!r:.80} 설정은 없습니다. 설정 이름은 `potluck set`으로 확인하세요.</translation>
    </message>
    <message>
        <source>Without a unit, {name} {number} is {size}. If you meant {number} {unit}, write {number}{unit}.</source>
        <translation>단위가 없어 {name} {number} 값은 {size}입니다. {number} {unit}를 뜻했다면 {number}{unit}로 입력하세요.</translation>
    </message>
    <message>
        <source>{path} already exists, and a key is never overwritten. Choose another file.</source>
        <translation>{path} 파일이 이미 있으며, 키는 덮어쓰지 않습니다. 다른 파일을 선택하세요.</translation>
    </message>
    <message>
        <source>{path} has the setting {name} more than once, and only the last counts. Keep one.</source>
        <translation>{path}에 {name} 설정이 여러 번 있어 마지막 값만 적용됩니다. 하나만 남기세요.</translation>
    </message>
    <message>
        <source>{path} is damaged ({reason}). Restore it from a backup, or move it away.</source>
        <translation>{path} 파일이 손상되었습니다({reason}). 백업에서 복원하거나 다른 곳으로 옮기세요.</translation>
    </message>
    <message>
        <source>{path} is larger than the limit of {limit}. Use a smaller file.</source>
        <translation>{path} 파일이 한도({limit})보다 큽니다. 더 작은 파일을 사용하세요.</translation>
    </message>
    <message>
        <source>{path} is not text in UTF-8. Save it as UTF-8 and try again.</source>
        <translation>{path} 파일은 UTF-8 텍스트가 아닙니다. UTF-8로 저장한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>{path} is not valid JSON ({reason}). Correct it, or replace it with a good copy.</source>
        <translation>{path} 파일은 올바른 JSON이 아닙니다({reason}). 내용을 고치거나 온전한 사본으로 바꾸세요.</translation>
    </message>
    <message>
        <source>{path} is not valid JSON ({reason}). Look for a comment, a comma too many, a missing quote or a single backslash, or rename the file to start with the default settings.</source>
        <translation>{path} 파일은 올바른 JSON이 아닙니다({reason}). 주석, 남는 쉼표, 빠진 따옴표, 하나만 쓴 역슬래시가 있는지 확인하세요. 파일 이름을 바꾸면 기본 설정으로 시작합니다.</translation>
    </message>
    <message>
        <source>{path} should hold a JSON object. Correct it, or replace it with a good copy.</source>
        <translation>{path} 파일에는 JSON 객체가 있어야 합니다. 내용을 고치거나 온전한 사본으로 바꾸세요.</translation>
    </message>
    <message>
        <source>{path} was written by a newer Potluck. Update this one.</source>
        <translation>{path} 파일은 더 새로운 버전의 Potluck에서 저장되었습니다. Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} cannot be used ({reason}). Correct it.</source>
        <translation>{text!r:.80} 값은 사용할 수 없습니다({reason}). 값을 고치세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is more than any PC has. Give a smaller size.</source>
        <translation>{text!r:.80} 값은 어떤 PC의 용량보다도 큽니다. 더 작은 크기를 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is neither on nor off. Write one of the two.</source>
        <translation>{text!r:.80} 값은 on도 off도 아닙니다. 둘 중 하나를 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not a key. Give all of its 64 hex digits.</source>
        <translation>{text!r:.80} 값은 키가 아닙니다. 16진수 64자리를 모두 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not a root. Give all of its 64 hex digits.</source>
        <translation>{text!r:.80} 값은 루트가 아닙니다. 16진수 64자리를 모두 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not a schedule. Write it like `mon-fri 18-8; sat,sun 0-24`.</source>
        <translation>{text!r:.80} 값은 일정이 아닙니다. `mon-fri 18-8; sat,sun 0-24` 형식으로 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not a size. Write it like 500MB, 1.5 GiB or 0.</source>
        <translation>{text!r:.80} 값은 크기가 아닙니다. 500MB, 1.5 GiB, 0처럼 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not a whole number from {lowest:,} to {highest:,}. Give one that is.</source>
        <translation>{text!r:.80} 값은 쓸 수 없습니다. {lowest:,}부터 {highest:,}까지의 정수를 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not an address. Write it like 192.168.1.20:{port} or [fd00::20]:{port}.</source>
        <translation>{text!r:.80}: 올바른 주소가 아닙니다. 192.168.1.20:{port} 또는 [fd00::20]:{port} 형식으로 입력하세요.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not one of its values. Choose from these: {choices}.</source>
        <translation>{text!r:.80} 값은 쓸 수 없습니다. 다음 중에서 선택하세요: {choices}.</translation>
    </message>
    <message>
        <source>{text!r:.80} is not the address of a web page. Write it like http://localhost:3000.</source>
        <translation>{text!r:.80}은(는) 웹 페이지의 주소가 아닙니다. http://localhost:3000처럼 쓰세요.</translation>
    </message>
</context>
<context>
    <name>DiskCode</name>
    <message>
        <source>Expect about {speed} tokens a second.</source>
        <translation>예상 속도는 초당 약 {speed}토큰입니다.</translation>
    </message>
    <message>
        <source>More RAM, here or on a friend&apos;s PC, would make it faster.</source>
        <translation>이 PC나 친구의 PC에 RAM이 더 있으면 빨라집니다.</translation>
    </message>
    <message>
        <source>The disk is as slow as a spinning one. Move the models to an SSD with `potluck store move`.</source>
        <translation>디스크가 하드 디스크만큼 느립니다. `potluck store move`로 모델을 SSD로 옮기세요.</translation>
    </message>
    <message>
        <source>{size} of the model does not fit the RAM, and is read from the disk as it is needed.</source>
        <translation>모델 중 {size}는 RAM에 들어가지 않아 필요할 때마다 디스크에서 읽습니다.</translation>
    </message>
</context>
<context>
    <name>DocumentCode</name>
    <message>
        <source>A message can have {limit} attachments. Send the others with the next one.</source>
        <translation>메시지 하나에 파일을 {limit}개까지 첨부할 수 있습니다. 나머지는 다음 메시지로 보내세요.</translation>
    </message>
    <message>
        <source>That is a picture, and Potluck reads only text.</source>
        <translation>그림은 읽을 수 없습니다. Potluck은 텍스트만 읽습니다.</translation>
    </message>
    <message>
        <source>The message leaves the model no room for a part of {name}. Shorten the message.</source>
        <translation>메시지가 길어서 {name} 파일의 일부도 넣을 수 없습니다. 메시지를 줄이세요.</translation>
    </message>
    <message>
        <source>{name} has more than {limit:,} characters. Attach a part of it.</source>
        <translation>{name} 파일이 {limit:,}자를 넘습니다. 일부만 첨부하세요.</translation>
    </message>
    <message>
        <source>{name} has no text in it.</source>
        <translation>{name} 파일에 텍스트가 없습니다.</translation>
    </message>
    <message>
        <source>{name} has no text, so it is probably a scan. Have a program recognise its text (OCR) first.</source>
        <translation>{name} 파일에 텍스트가 없어 스캔한 문서로 보입니다. 먼저 문자 인식(OCR)을 하세요.</translation>
    </message>
    <message>
        <source>{name} is a picture, and Potluck reads only text. Attach a text, PDF or Word file.</source>
        <translation>{name} 파일은 그림이고, Potluck은 텍스트만 읽습니다. 텍스트, PDF, Word 파일을 첨부하세요.</translation>
    </message>
    <message>
        <source>{name} is damaged, and cannot be read. Get it again, or save it anew.</source>
        <translation>{name} 파일이 손상되어 읽을 수 없습니다. 다시 받거나 새로 저장하세요.</translation>
    </message>
    <message>
        <source>{name} is in an old format of Office, or is locked with a password. Save it as .docx or PDF without one.</source>
        <translation>{name} 파일은 예전 Office 형식이거나 암호로 잠겨 있습니다. 암호 없이 .docx나 PDF로 저장하세요.</translation>
    </message>
    <message>
        <source>{name} is larger than {limit}. Attach a part of it.</source>
        <translation>{name} 파일이 {limit}보다 큽니다. 일부만 첨부하세요.</translation>
    </message>
    <message>
        <source>{name} is locked with a password. Save a copy without one, and attach that.</source>
        <translation>{name} 파일이 암호로 잠겨 있습니다. 암호 없는 사본을 저장해서 첨부하세요.</translation>
    </message>
    <message>
        <source>{name} is not a text, PDF or Word file. Save it as one of those.</source>
        <translation>{name} 파일은 텍스트, PDF, Word 파일이 아닙니다. 그중 한 형식으로 저장하세요.</translation>
    </message>
    <message>
        <source>{name} takes too much time or memory to read. Attach a part of it.</source>
        <translation>{name} 파일을 읽는 데 시간이나 메모리가 너무 많이 듭니다. 일부만 첨부하세요.</translation>
    </message>
    <message>
        <source>{name} unpacks to more than {limit} of text and markup. Attach a part of it.</source>
        <translation>{name} 파일은 압축을 풀면 텍스트와 서식이 {limit}보다 큽니다. 일부만 첨부하세요.</translation>
    </message>
</context>
<context>
    <name>DonorCode</name>
    <message>
        <source>Looking for peers</source>
        <translation>다른 PC를 찾는 중</translation>
    </message>
    <message>
        <source>Ready</source>
        <translation>도울 준비가 되었습니다</translation>
    </message>
    <message>
        <source>Resting, because {reason}</source>
        <translation>일시 중지: {reason}</translation>
    </message>
    <message>
        <source>Storing parts of models: {count:,} chunks to go</source>
        <translation>모델 일부를 보관하는 중: 조각 {count:,}개 남음</translation>
    </message>
    <message>
        <source>Taking its share: {done} of {total} experts</source>
        <translation>맡은 몫을 불러오는 중: 전문가 {total}개 중 {done}개</translation>
    </message>
    <message>
        <source>Taking its share: {done} of {total} layers</source>
        <translation>맡은 몫을 불러오는 중: 레이어 {total}개 중 {done}개</translation>
    </message>
    <message>
        <source>Waiting for a model to share</source>
        <translation>함께 쓸 모델을 기다리는 중</translation>
    </message>
    <message>
        <source>{name} is stepping aside, because {reason}.</source>
        <translation>{name}에서 기여를 일시 중지합니다: {reason}.</translation>
    </message>
</context>
<context>
    <name>EngineCode</name>
    <message>
        <source>Potluck cannot run attention heads of this model&apos;s number and size. Choose another model.</source>
        <translation>Potluck은 이 모델과 같은 개수와 크기의 어텐션 헤드를 실행할 수 없습니다. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>Potluck cannot run the architecture {architecture:.60}. Choose a model of one of these: {families}.</source>
        <translation>Potluck은 {architecture:.60} 아키텍처를 실행할 수 없습니다. 다음 중 하나의 모델을 선택하세요: {families}.</translation>
    </message>
    <message>
        <source>Potluck does not know the GGUF tokenizer {model!r:.30} with the rule {rule!r:.30}. Use a newer conversion, or the model&apos;s safetensors.</source>
        <translation>Potluck은 {rule!r:.30} 규칙을 쓰는 GGUF 토크나이저({model!r:.30})를 알지 못합니다. 더 최근에 변환된 파일이나 모델의 safetensors를 사용하세요.</translation>
    </message>
    <message>
        <source>The GGUF file does not describe its model fully ({reason:.100}). Get another file.</source>
        <translation>GGUF 파일에 모델 정보가 다 들어 있지 않습니다({reason:.100}). 다른 파일을 받으세요.</translation>
    </message>
    <message>
        <source>The GGUF file has no usable tokenizer ({reason:.200}). Get another file.</source>
        <translation>GGUF 파일에 쓸 수 있는 토크나이저가 없습니다({reason:.200}). 다른 파일을 받으세요.</translation>
    </message>
    <message>
        <source>The checkpoint has the tensor {tensor:.100}, which Potluck does not implement. Choose another model.</source>
        <translation>체크포인트에 Potluck이 지원하지 않는 {tensor:.100} 텐서가 있습니다. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>The checkpoint lacks the tensor {tensor}, which its options call for. Choose another copy or conversion of the model.</source>
        <translation>모델 옵션에 필요한 {tensor} 텐서가 체크포인트에 없습니다. 이 모델의 다른 사본이나 변환본을 선택하세요.</translation>
    </message>
    <message>
        <source>The checkpoint lacks {name}, which its index lists. Get that file too.</source>
        <translation>체크포인트의 색인에 있는 {name} 파일이 없습니다. 그 파일도 받으세요.</translation>
    </message>
    <message>
        <source>The checkpoint lacks {name}. Potluck needs all the weights as safetensors; it never opens pickled ones (.bin, .pt), which can run code.</source>
        <translation>체크포인트에 {name} 파일이 없습니다. 모든 가중치가 safetensors 형식이어야 합니다. 피클 파일(.bin, .pt)은 코드를 실행할 수 있어 열지 않습니다.</translation>
    </message>
    <message>
        <source>The file&apos;s weights are rotated in a way that Potluck does not know ({key:.100}). Use another quantisation.</source>
        <translation>이 파일의 가중치는 Potluck이 알지 못하는 방식으로 회전되어 있습니다({key:.100}). 다른 양자화를 사용하세요.</translation>
    </message>
    <message>
        <source>The kernels cannot be loaded ({reason}). Install Potluck again.</source>
        <translation>커널을 불러올 수 없습니다({reason}). Potluck을 다시 설치하세요.</translation>
    </message>
    <message>
        <source>The model has an option that Potluck does not implement: {option:.100} is {value:.60}. Choose another model.</source>
        <translation>모델에 Potluck이 지원하지 않는 옵션이 있습니다: {option:.100} = {value:.60}. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>The model has no {name}. Choose a checkpoint that has one, or a GGUF file.</source>
        <translation>모델에 {name} 파일이 없습니다. 이 파일이 있는 체크포인트나 GGUF 파일을 선택하세요.</translation>
    </message>
    <message>
        <source>The model is split into several files, and {name} is missing. Get them all.</source>
        <translation>모델이 여러 파일로 나뉘어 있는데 {name} 파일이 없습니다. 모든 파일을 받으세요.</translation>
    </message>
    <message>
        <source>The model&apos;s config.json or GGUF metadata has a value that Potluck cannot use: {reason:.200}. Choose another model.</source>
        <translation>모델의 config.json 또는 GGUF 메타데이터에 Potluck이 쓸 수 없는 값이 있습니다: {reason:.200}. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s num_experts_per_tok, {count}, is above the number of experts to choose from. Choose another model.</source>
        <translation>모델의 num_experts_per_tok 값({count})이 고를 수 있는 전문가 수보다 큽니다. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s quantization_config is not one that Potluck reads: {reason:.200}. Use its bf16, FP8 or GGUF form.</source>
        <translation>Potluck이 읽을 수 없는 quantization_config입니다: {reason:.200}. 이 모델의 bf16, FP8 또는 GGUF 버전을 사용하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s rope_scaling has a factor and no rope_type. Add the type to config.json.</source>
        <translation>모델의 rope_scaling에 factor만 있고 rope_type이 없습니다. config.json에 종류를 추가하세요.</translation>
    </message>
    <message>
        <source>The tensor {tensor} lists an expert that the model does not have.</source>
        <translation>텐서 {tensor}에 모델에 없는 전문가가 적혀 있습니다.</translation>
    </message>
    <message>
        <source>These options of the model do not fit together: {options}. Choose another model.</source>
        <translation>모델의 다음 옵션이 서로 맞지 않습니다: {options}. 다른 모델을 선택하세요.</translation>
    </message>
    <message>
        <source>This CPU cannot run the kernels {name!r}. Unset POTLUCK_KERNELS, or set it to one of: {available}.</source>
        <translation>이 CPU에서는 {name!r} 커널을 실행할 수 없습니다. POTLUCK_KERNELS를 지우거나 다음 중 하나로 설정하세요: {available}.</translation>
    </message>
    <message>
        <source>This Potluck cannot run the family {family!r:.40}. Update it.</source>
        <translation>이 버전의 Potluck은 {family!r:.40} 계열을 실행할 수 없습니다. 업데이트하세요.</translation>
    </message>
    <message>
        <source>This is a LoRA adapter, not a whole model. Merge it into its base model, and add the result.</source>
        <translation>전체 모델이 아니라 LoRA 어댑터입니다. 기반 모델에 병합한 뒤 그 결과를 추가하세요.</translation>
    </message>
    <message>
        <source>This model was packed by a newer Potluck. Update this one.</source>
        <translation>이 모델은 더 새로운 버전의 Potluck에서 준비되었습니다. Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s pack is malformed ({reason}). Add the model again.</source>
        <translation>이 모델의 팩이 올바르지 않습니다({reason}). 모델을 다시 추가하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s pack is malformed. {reason}</source>
        <translation>이 모델의 팩이 올바르지 않습니다. {reason}</translation>
    </message>
    <message>
        <source>This model&apos;s pack is malformed: {tensor} has the wrong format. Add the model again.</source>
        <translation>이 모델의 팩이 올바르지 않습니다. {tensor}의 형식이 맞지 않습니다. 모델을 다시 추가하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s pack is malformed: {tensor} has the wrong size. Add the model again.</source>
        <translation>이 모델의 팩이 올바르지 않습니다. {tensor}의 크기가 맞지 않습니다. 모델을 다시 추가하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s weights are in a format that is malformed or newer than this Potluck ({reason}). Update Potluck.</source>
        <translation>이 모델의 가중치 형식이 잘못되었거나 이 Potluck보다 새로운 형식입니다({reason}). Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>{name} has a damaged header ({reason:.200}). Download it again.</source>
        <translation>{name} 파일의 헤더가 손상되었습니다({reason:.200}). 다시 다운로드하세요.</translation>
    </message>
    <message>
        <source>{name} has a damaged header, at byte {offset}. Download it again.</source>
        <translation>{name} 파일의 헤더가 {offset}번째 바이트에서 손상되었습니다. 다시 다운로드하세요.</translation>
    </message>
    <message>
        <source>{name} has a damaged header: the size of {tensor:.100} does not fit its shape. Download it again.</source>
        <translation>{name} 파일의 헤더가 손상되었습니다. {tensor:.100}의 크기가 모양과 맞지 않습니다. 다시 다운로드하세요.</translation>
    </message>
    <message>
        <source>{name} has tensors of type {kind}, which is not one of llama.cpp&apos;s. Use another quantisation, or the model&apos;s safetensors.</source>
        <translation>{name} 파일에 llama.cpp에 없는 유형({kind})의 텐서가 있습니다. 다른 양자화나 모델의 safetensors를 사용하세요.</translation>
    </message>
    <message>
        <source>{name} is a GGUF file, not a safetensors file. Add that file by itself.</source>
        <translation>{name} 파일은 safetensors가 아니라 GGUF입니다. 그 파일만 따로 추가하세요.</translation>
    </message>
    <message>
        <source>{name} is a Git LFS pointer, not the weights. Run `git lfs pull` there.</source>
        <translation>{name} 파일은 가중치가 아니라 Git LFS 포인터입니다. 그 폴더에서 `git lfs pull`을 실행하세요.</translation>
    </message>
    <message>
        <source>{name} is a pickle or a zip archive, which Potluck never opens, since it can run code. Get the model as safetensors or GGUF.</source>
        <translation>{name} 파일은 피클 또는 zip 파일입니다. 코드를 실행할 수 있어 Potluck은 열지 않습니다. 모델을 safetensors나 GGUF로 받으세요.</translation>
    </message>
    <message>
        <source>{name} is a safetensors file, not a GGUF file. Add the folder with its config.json.</source>
        <translation>{name} 파일은 GGUF가 아니라 safetensors입니다. config.json이 있는 폴더를 추가하세요.</translation>
    </message>
    <message>
        <source>{name} is in the first version of GGUF, which is obsolete. Use a newer conversion.</source>
        <translation>{name} 파일은 더 이상 쓰이지 않는 GGUF 첫 버전입니다. 더 최근에 변환된 파일을 사용하세요.</translation>
    </message>
    <message>
        <source>{name} is not a GGUF file. Give a GGUF file or a model&apos;s folder; if it should be one, download it again.</source>
        <translation>{name} 파일은 GGUF가 아닙니다. GGUF 파일이나 모델 폴더를 지정하세요. GGUF여야 하는 파일이라면 다시 다운로드하세요.</translation>
    </message>
    <message>
        <source>{name} is not a safetensors file. Download it again.</source>
        <translation>{name} 파일은 safetensors가 아닙니다. 다시 다운로드하세요.</translation>
    </message>
    <message>
        <source>{name} is one part of a split model. Give all its parts their names back.</source>
        <translation>{name} 파일은 나뉜 모델의 한 조각입니다. 모든 조각의 이름을 원래대로 되돌리세요.</translation>
    </message>
    <message>
        <source>{name} is truncated. Download or copy it again.</source>
        <translation>{name} 파일이 중간에 잘렸습니다. 다시 다운로드하거나 복사하세요.</translation>
    </message>
    <message>
        <source>{name} names something that is not a file beside it. Use another copy of the model.</source>
        <translation>{name} 파일이 같은 폴더의 파일이 아닌 것을 가리킵니다. 이 모델의 다른 사본을 사용하세요.</translation>
    </message>
    <message>
        <source>{name} was converted for big-endian computers. Use the ordinary GGUF file.</source>
        <translation>{name} 파일은 빅 엔디언 컴퓨터용으로 변환되었습니다. 일반 GGUF 파일을 사용하세요.</translation>
    </message>
    <message>
        <source>{tensor} and its scales do not fit together. Use the model&apos;s bf16 or GGUF form.</source>
        <translation>{tensor} 텐서와 그 스케일이 서로 맞지 않습니다. 이 모델의 bf16 또는 GGUF 버전을 사용하세요.</translation>
    </message>
    <message>
        <source>{tensor} has the shape [{found}], but the model&apos;s options imply [{expected}]. Use the config.json that came with these weights, or another conversion.</source>
        <translation>{tensor} 텐서의 모양은 [{found}]인데 모델 옵션에 따르면 [{expected}]이어야 합니다. 이 가중치와 함께 온 config.json이나 다른 변환본을 사용하세요.</translation>
    </message>
    <message>
        <source>{tensor} holds NaN, infinite or absurdly large weights. Download the model again.</source>
        <translation>{tensor} 텐서에 NaN, 무한대 또는 터무니없이 큰 가중치가 있습니다. 모델을 다시 다운로드하세요.</translation>
    </message>
    <message>
        <source>{tensor} is stored as {dtype:.16}. Use a checkpoint in bf16, f16 or f32.</source>
        <translation>{tensor} 텐서가 {dtype:.16} 형식으로 저장되어 있습니다. bf16, f16 또는 f32 체크포인트를 사용하세요.</translation>
    </message>
    <message>
        <source>{tensor} is stored as {kind}. Use another quantisation.</source>
        <translation>{tensor} 텐서가 {kind} 형식으로 저장되어 있습니다. 다른 양자화를 사용하세요.</translation>
    </message>
</context>
<context>
    <name>FitCode</name>
    <message>
        <source>It needs about {size} more RAM than your PCs give.</source>
        <translation>내 PC들이 제공하는 것보다 RAM이 약 {size} 더 필요합니다.</translation>
    </message>
    <message>
        <source>It needs these PCs, which are offline or paused: {names}.</source>
        <translation>오프라인이거나 일시 중지된 다음 PC가 필요합니다: {names}.</translation>
    </message>
    <message>
        <source>It would fit the RAM with these PCs, which are offline or paused: {names}.</source>
        <translation>오프라인이거나 일시 중지된 다음 PC가 있으면 RAM에 모두 들어갑니다: {names}.</translation>
    </message>
    <message>
        <source>It would run if you paired this PC with: {names}.</source>
        <translation>다음 PC와 페어링하면 실행할 수 있습니다: {names}.</translation>
    </message>
    <message>
        <source>It would run if {name} gave {size} more RAM.</source>
        <translation>{name}에서 RAM을 {size} 더 제공하면 실행할 수 있습니다.</translation>
    </message>
    <message>
        <source>It would run with another PC that gives {size} of RAM.</source>
        <translation>RAM {size}를 제공하는 PC가 한 대 더 있으면 실행할 수 있습니다.</translation>
    </message>
    <message>
        <source>Its smaller {name} ({size}) fits.</source>
        <translation>더 작은 {name}({size}) 버전은 실행할 수 있습니다.</translation>
    </message>
    <message>
        <source>Other programs are using the RAM that it needs. Close some to free {size}.</source>
        <translation>필요한 RAM을 다른 프로그램이 쓰고 있습니다. 일부를 닫아 {size}를 확보하세요.</translation>
    </message>
    <message>
        <source>The PC that chats needs {size} of RAM for it, whatever the others give.</source>
        <translation>다른 PC가 얼마를 제공하든, 대화하는 PC에 RAM {size}가 필요합니다.</translation>
    </message>
    <message>
        <source>These PCs first finish the replies that they are helping with: {names}.</source>
        <translation>다음 PC는 돕고 있는 답변을 먼저 마칩니다: {names}.</translation>
    </message>
</context>
<context>
    <name>GainCode</name>
    <message>
        <source>about as fast as this PC alone</source>
        <translation>이 PC만 쓸 때와 비슷한 속도</translation>
    </message>
    <message>
        <source>an estimated {times} times the speed of this PC alone</source>
        <translation>이 PC만 쓸 때의 약 {times}배 속도(추정)</translation>
    </message>
    <message>
        <source>probably slower than this PC alone</source>
        <translation>이 PC만 쓸 때보다 느린 것으로 추정</translation>
    </message>
    <message>
        <source>too large for this PC&apos;s free memory</source>
        <translation>이 PC의 여유 메모리에는 너무 큰 모델</translation>
    </message>
</context>
<context>
    <name>GpuCode</name>
    <message>
        <source>A Vulkan driver crashed as it started. `potluck doctor` tries it again.</source>
        <translation>Vulkan 드라이버가 시작하다가 비정상 종료되었습니다. `potluck doctor`를 실행하면 다시 시도합니다.</translation>
    </message>
    <message>
        <source>A graphics card gave a wrong result, so the reply is being computed again.</source>
        <translation>그래픽 카드가 틀린 결과를 내어 답변을 다시 계산하고 있습니다.</translation>
    </message>
    <message>
        <source>No graphics card with a Vulkan driver was found, so the CPU does all the work.</source>
        <translation>Vulkan 드라이버가 있는 그래픽 카드를 찾지 못해 CPU가 모든 계산을 합니다.</translation>
    </message>
    <message>
        <source>POTLUCK_GPU is {text!r}. Unset it, or set it to auto, off or force.</source>
        <translation>POTLUCK_GPU가 {text!r}(으)로 되어 있습니다. 지우거나 auto, off, force 중 하나로 설정하세요.</translation>
    </message>
    <message>
        <source>So far Potluck&apos;s graphics code has run only on Mesa&apos;s software device, never on a real card. It tests each card before using it.</source>
        <translation>Potluck의 그래픽 기능은 아직 Mesa의 소프트웨어 장치에서만 실행해 보았고 실제 카드에서는 실행해 본 적이 없습니다. 그래서 카드마다 쓰기 전에 검사합니다.</translation>
    </message>
    <message>
        <source>Testing whether the graphics card gives the same results as the CPU. That is done once.</source>
        <translation>그래픽 카드가 CPU와 같은 결과를 내는지 검사하고 있습니다. 한 번만 하면 됩니다.</translation>
    </message>
    <message>
        <source>The CPU has taken over its work.</source>
        <translation>CPU가 그 계산을 이어받았습니다.</translation>
    </message>
    <message>
        <source>The driver of {name} has crashed or hung, so it is not used until it changes.</source>
        <translation>{name}의 드라이버가 비정상 종료되거나 멈춘 적이 있어 드라이버가 바뀔 때까지 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>The graphics card has not been tested yet. `potluck doctor` does that, and so does the app.</source>
        <translation>그래픽 카드를 아직 검사하지 않았습니다. `potluck doctor`나 앱을 실행하면 검사합니다.</translation>
    </message>
    <message>
        <source>The graphics card is not used, since POTLUCK_GPU is off.</source>
        <translation>POTLUCK_GPU가 off여서 그래픽 카드를 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>The running node has POTLUCK_GPU={mode}, so the value given now is not honoured.</source>
        <translation>실행 중인 Potluck이 POTLUCK_GPU={mode}(으)로 시작되어 새로 준 값은 적용되지 않습니다.</translation>
    </message>
    <message>
        <source>{name} gives the same results as the CPU, and has {size} for models.</source>
        <translation>{name}: CPU와 같은 결과를 내며, 모델에 {size}를 쓸 수 있습니다.</translation>
    </message>
    <message>
        <source>{name} has given wrong results, so it is not used until its driver changes.</source>
        <translation>{name}: 틀린 결과를 낸 적이 있어 드라이버가 바뀔 때까지 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>{name} is a program that imitates a graphics card, so it is not used.</source>
        <translation>{name}: 그래픽 카드를 흉내 내는 프로그램이어서 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>{name} is not used for this model, which is faster on the CPU or has no room on it.</source>
        <translation>{name}: 이 모델은 CPU에서 더 빠르거나 카드에 자리가 없어 카드를 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>{name} is not used, since Potluck or the PC stopped during its test. `potluck doctor` repeats it.</source>
        <translation>{name}: 검사 도중에 Potluck이나 PC가 멈춰서 쓰지 않습니다. `potluck doctor`를 실행하면 다시 검사합니다.</translation>
    </message>
    <message>
        <source>{name} is not used, since it measured slower than the CPU.</source>
        <translation>{name}: 측정해 보니 CPU보다 느려서 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>{name} is not used, since its driver lacks {feature}.</source>
        <translation>{name}: 드라이버에 {feature} 기능이 없어 쓰지 않습니다.</translation>
    </message>
    <message>
        <source>{name} is short of memory, so Potluck leaves it to other programs for some minutes.</source>
        <translation>{name}: 메모리가 부족해 몇 분 동안 다른 프로그램에 양보합니다.</translation>
    </message>
    <message>
        <source>{name} stopped working, so it is not used until Potluck starts again.</source>
        <translation>{name}: 동작이 멈춰서 Potluck을 다시 시작할 때까지 쓰지 않습니다.</translation>
    </message>
</context>
<context>
    <name>HubCode</name>
    <message>
        <source>--keep needs a model on the hub, from which other PCs can get the rest. Leave it out.</source>
        <translation>--keep은 다른 PC가 나머지를 받을 수 있도록 Hugging Face에 있는 모델에만 쓸 수 있습니다. 이 옵션을 빼세요.</translation>
    </message>
    <message>
        <source>--keep needs the hub, which cannot be reached. Check the connection.</source>
        <translation>--keep을 쓰려면 Hugging Face가 필요한데 연결할 수 없습니다. 연결을 확인하세요.</translation>
    </message>
    <message>
        <source>A failed request paused the download for {seconds} s. It goes on by itself.</source>
        <translation>요청이 실패해 다운로드가 {seconds}초 동안 멈춥니다. 자동으로 계속됩니다.</translation>
    </message>
    <message>
        <source>HF_ENDPOINT is not an http or https address. Correct it, or unset it.</source>
        <translation>HF_ENDPOINT가 http 또는 https 주소가 아닙니다. 고치거나 설정을 지우세요.</translation>
    </message>
    <message>
        <source>HF_HUB_OFFLINE is set, and the Hugging Face cache lacks files of {repository}. Unset it.</source>
        <translation>HF_HUB_OFFLINE이 설정되어 있는데 Hugging Face 캐시에 {repository}의 파일이 부족합니다. 이 설정을 지우세요.</translation>
    </message>
    <message>
        <source>Potluck has no exact form of this quantisation, so the model will take {size}.</source>
        <translation>Potluck에는 이 양자화를 그대로 담을 형식이 없어 모델이 {size}를 차지합니다.</translation>
    </message>
    <message>
        <source>Skipping ahead, since the server sends only whole files</source>
        <translation>서버가 파일을 통째로만 보내서 앞부분을 건너뛰는 중</translation>
    </message>
    <message>
        <source>The certificate of {host} is not trusted. Check this PC&apos;s date. If your network inspects traffic, set SSL_CERT_FILE to its certificate.</source>
        <translation>{host}의 인증서를 신뢰할 수 없습니다. 이 PC의 날짜를 확인하세요. 네트워크가 트래픽을 검사한다면 SSL_CERT_FILE을 그 인증서로 설정하세요.</translation>
    </message>
    <message>
        <source>The connection to {host} keeps failing ({reason}). Check the connection and try again; the download resumes.</source>
        <translation>{host} 연결이 계속 끊어집니다({reason}). 연결을 확인하고 다시 시도하면 이어서 받습니다.</translation>
    </message>
    <message>
        <source>The download from {host}, which stores the hub&apos;s files, was refused (HTTP {status}). Allow that host in your proxy or firewall, or try again later.</source>
        <translation>Hugging Face의 파일을 보관하는 {host}에서 다운로드가 거부되었습니다(HTTP {status}). 프록시나 방화벽에서 이 호스트를 허용하거나 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>The hub cannot be reached for {repository} ({reason}). Check the connection and try again; the download resumes.</source>
        <translation>Hugging Face에 연결할 수 없어 {repository} 모델을 받지 못했습니다({reason}). 연결을 확인하고 다시 시도하면 이어서 받습니다.</translation>
    </message>
    <message>
        <source>The hub keeps failing for {repository} (HTTP {status}). Try again later; the download resumes.</source>
        <translation>Hugging Face가 {repository} 요청에 계속 실패합니다(HTTP {status}). 나중에 다시 시도하면 이어서 받습니다.</translation>
    </message>
    <message>
        <source>The hub refused {repository} (HTTP {status}): it does not exist, or is private. Check its name. For a private model, set HF_TOKEN to a token that may read it.</source>
        <translation>Hugging Face가 {repository} 요청을 거부했습니다(HTTP {status}). 없거나 비공개인 모델입니다. 이름을 확인하세요. 비공개 모델이면 읽기 권한이 있는 토큰을 HF_TOKEN에 설정하세요.</translation>
    </message>
    <message>
        <source>The hub refused {repository} (HTTP {status}: {reason}). Check its page, HF_TOKEN and your proxy.</source>
        <translation>Hugging Face가 {repository} 요청을 거부했습니다(HTTP {status}: {reason}). 모델 페이지와 HF_TOKEN, 프록시를 확인하세요.</translation>
    </message>
    <message>
        <source>The hub still limits requests for {repository} (HTTP {status}). Try again later, or set HF_TOKEN for a limit of your own; the download resumes.</source>
        <translation>Hugging Face가 {repository} 요청을 여전히 제한하고 있습니다(HTTP {status}). 나중에 다시 시도하거나 HF_TOKEN을 설정해 개인 한도를 쓰면 이어서 받습니다.</translation>
    </message>
    <message>
        <source>The hub stops sending {name} early. Try again later.</source>
        <translation>Hugging Face가 {name} 전송을 자꾸 중단합니다. 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>The hub&apos;s rate limit paused the download for {seconds} s. It goes on by itself.</source>
        <translation>Hugging Face의 요청 한도 때문에 다운로드가 {seconds}초 동안 멈춥니다. 자동으로 계속됩니다.</translation>
    </message>
    <message>
        <source>The hub&apos;s token is not valid. Set HF_TOKEN to a new one, or remove it for a public model.</source>
        <translation>Hugging Face 토큰이 유효하지 않습니다. HF_TOKEN에 새 토큰을 설정하거나, 공개 모델이면 토큰을 지우세요.</translation>
    </message>
    <message>
        <source>The model&apos;s source cannot be read ({reason}). Update Potluck.</source>
        <translation>모델의 출처를 읽을 수 없습니다({reason}). Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>The proxy {proxy} does not connect to the hub ({reason}). Check that it runs, and its address and password in your proxy settings.</source>
        <translation>프록시({proxy})를 통해 Hugging Face에 연결할 수 없습니다({reason}). 프록시가 실행 중인지, 프록시 설정의 주소와 비밀번호가 맞는지 확인하세요.</translation>
    </message>
    <message>
        <source>The trusted certificates cannot be read ({reason}). Check SSL_CERT_FILE.</source>
        <translation>신뢰하는 인증서를 읽을 수 없습니다({reason}). SSL_CERT_FILE을 확인하세요.</translation>
    </message>
    <message>
        <source>Waiting {seconds} s for the hub&apos;s rate limit</source>
        <translation>Hugging Face 요청 한도가 풀리기를 {seconds}초 기다리는 중</translation>
    </message>
    <message>
        <source>Waiting {seconds} s to ask the hub again</source>
        <translation>Hugging Face에 다시 요청하기 전 {seconds}초 기다리는 중</translation>
    </message>
    <message>
        <source>What the hub has of {name} does not match the model&apos;s manifest. Update Potluck, or get the model from a PC that has it.</source>
        <translation>Hugging Face에 있는 {name} 파일이 모델의 매니페스트와 다릅니다. Potluck을 업데이트하거나 이 모델이 있는 PC에서 받으세요.</translation>
    </message>
    <message>
        <source>{folder} has several GGUF models. Give the file of the one that you want: {files}.</source>
        <translation>{folder}에 GGUF 모델이 여러 개 있습니다. 원하는 모델의 파일을 지정하세요: {files}.</translation>
    </message>
    <message>
        <source>{folder} is read-only, so it can hold no mirror. Move the store.</source>
        <translation>{folder} 폴더는 읽기 전용이라 미러를 둘 수 없습니다. 모델 폴더를 옮기세요.</translation>
    </message>
    <message>
        <source>{host} redirects in a circle, or to something that is no address. Check HF_ENDPOINT, or your proxy.</source>
        <translation>{host}의 리디렉션이 끝없이 반복되거나 올바른 주소가 아닙니다. HF_ENDPOINT나 프록시를 확인하세요.</translation>
    </message>
    <message>
        <source>{host} sends something else than was asked for, such as a web page. Sign in to your network if it asks for that, or check HF_ENDPOINT and your proxy.</source>
        <translation>{host} 서버가 요청한 것 대신 웹 페이지 같은 다른 내용을 보냅니다. 네트워크에 로그인이 필요하면 로그인하고, 아니면 HF_ENDPOINT와 프록시를 확인하세요.</translation>
    </message>
    <message>
        <source>{name} arrived damaged several times. Check HF_ENDPOINT and your proxy, or try again later.</source>
        <translation>{name} 파일이 여러 번 손상된 채 도착했습니다. HF_ENDPOINT와 프록시를 확인하거나 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>{name} does not match the root that the catalogue pins. Delete it from the Hugging Face cache, check HF_ENDPOINT, and add it again.</source>
        <translation>{name} 모델이 카탈로그에 고정된 루트와 다릅니다. Hugging Face 캐시에서 삭제하고 HF_ENDPOINT를 확인한 뒤 다시 추가하세요.</translation>
    </message>
    <message>
        <source>{name} only accompanies a model. Choose the model&apos;s own GGUF file.</source>
        <translation>{name} 파일은 모델에 딸린 보조 파일입니다. 모델 자체의 GGUF 파일을 선택하세요.</translation>
    </message>
    <message>
        <source>{path} does not exist, or may not be read. Check the path.</source>
        <translation>{path} 경로가 없거나 읽을 권한이 없습니다. 경로를 확인하세요.</translation>
    </message>
    <message>
        <source>{path} is neither a folder nor an ordinary file. Give a model&apos;s folder or GGUF file.</source>
        <translation>{path} 항목은 폴더도 일반 파일도 아닙니다. 모델의 폴더나 GGUF 파일을 지정하세요.</translation>
    </message>
    <message>
        <source>{path} is only one file of a model. Add its folder, {folder}.</source>
        <translation>{path} 파일은 모델의 일부일 뿐입니다. 이 파일이 있는 {folder} 폴더를 추가하세요.</translation>
    </message>
    <message>
        <source>{problem} Or keep only a part of the model, with --keep SIZE.</source>
        <translation>{problem} 또는 --keep SIZE로 모델의 일부만 보관하세요.</translation>
    </message>
    <message>
        <source>{problem} This one works: {repository}:{choice}</source>
        <translation>{problem} 다음은 사용할 수 있습니다: {repository}:{choice}</translation>
    </message>
    <message>
        <source>{repository} has no GGUF files. Add it without `:{wanted}`.</source>
        <translation>{repository}에는 GGUF 파일이 없습니다. `:{wanted}` 없이 추가하세요.</translation>
    </message>
    <message>
        <source>{repository} has no GGUF model in {folder}. If that folder holds safetensors, download it and add it from the disk.</source>
        <translation>{repository}의 {folder}에는 GGUF 모델이 없습니다. 그 폴더에 safetensors가 있다면 다운로드한 뒤 디스크에서 추가하세요.</translation>
    </message>
    <message>
        <source>{repository} has no such branch, tag or commit. Check the address, or leave the revision out.</source>
        <translation>{repository}에 그런 브랜치나 태그, 커밋이 없습니다. 주소를 확인하거나 리비전을 빼세요.</translation>
    </message>
    <message>
        <source>{repository} has no {wanted} file. Add {repository}:NAME with one of these: {choices}.</source>
        <translation>{repository}에는 {wanted} 파일이 없습니다. 다음 중 하나를 골라 {repository}:NAME 형태로 추가하세요: {choices}.</translation>
    </message>
    <message>
        <source>{repository} is gated, and no token is set. Accept its licence on its page, and set HF_TOKEN to your token.</source>
        <translation>{repository} 모델은 승인이 필요한데 토큰이 설정되어 있지 않습니다. 모델 페이지에서 라이선스에 동의하고 HF_TOKEN에 토큰을 설정하세요.</translation>
    </message>
    <message>
        <source>{repository} is gated, and your token has no access to it. Accept its licence on its page, and check that HF_TOKEN may read gated repositories.</source>
        <translation>{repository} 모델은 승인이 필요한데 토큰에 접근 권한이 없습니다. 모델 페이지에서 라이선스에 동의하고, HF_TOKEN에 승인이 필요한 모델의 읽기 권한이 있는지 확인하세요.</translation>
    </message>
    <message>
        <source>{repository} lists {name}, but the server does not have it. Check HF_ENDPOINT, or try again later.</source>
        <translation>{repository}의 목록에는 {name} 파일이 있지만 서버에는 없습니다. HF_ENDPOINT를 확인하거나 나중에 다시 시도하세요.</translation>
    </message>
    <message>
        <source>{source} has its weights only in Mistral&apos;s consolidated format, which Potluck does not read. Choose a copy for transformers, or a GGUF file.</source>
        <translation>{source}의 가중치는 Potluck이 읽지 못하는 Mistral의 consolidated 형식으로만 있습니다. transformers용 사본이나 GGUF 파일을 선택하세요.</translation>
    </message>
    <message>
        <source>{source} has no model of its own. Add one of its folders from the disk instead: {folders}.</source>
        <translation>{source} 자체에는 모델이 없습니다. 대신 그 안의 폴더 중 하나를 디스크에서 추가하세요: {folders}.</translation>
    </message>
    <message>
        <source>{source} has only GGUF files that accompany a model, such as an mmproj or imatrix file. Get the model&apos;s own GGUF file.</source>
        <translation>{source}에는 mmproj나 imatrix 같은 보조 GGUF 파일만 있습니다. 모델 자체의 GGUF 파일을 받으세요.</translation>
    </message>
    <message>
        <source>{source} is already being added. Wait for that to finish.</source>
        <translation>{source} 모델을 이미 추가하고 있습니다. 끝날 때까지 기다리세요.</translation>
    </message>
    <message>
        <source>{source} is neither a folder, a GGUF file nor a hub id such as {example}.</source>
        <translation>{source}: 폴더도, GGUF 파일도, {example} 같은 Hugging Face ID도 아닙니다.</translation>
    </message>
    <message>
        <source>{variable} is not the address of an HTTP or SOCKS5 proxy. Correct it, or unset it.</source>
        <translation>{variable} 값이 HTTP 또는 SOCKS5 프록시의 주소가 아닙니다. 고치거나 설정을 지우세요.</translation>
    </message>
</context>
<context>
    <name>LinkCode</name>
    <message>
        <source>That is this PC itself.</source>
        <translation>그 주소는 이 PC 자신입니다.</translation>
    </message>
    <message>
        <source>The PC at that address has another key than the one that was known there.</source>
        <translation>그 주소에 있는 PC의 키가 알고 있던 키와 다릅니다.</translation>
    </message>
    <message>
        <source>The other PC asked for a relay that is off or full.</source>
        <translation>상대 PC가 중계를 요청했지만 중계가 꺼져 있거나 가득 찼습니다.</translation>
    </message>
    <message>
        <source>The other PC broke the protocol ({detail}).</source>
        <translation>상대 PC가 프로토콜을 어겼습니다({detail}).</translation>
    </message>
    <message>
        <source>The other PC cannot be reached ({reason}).</source>
        <translation>상대 PC에 연결할 수 없습니다({reason}).</translation>
    </message>
    <message>
        <source>The other PC cannot be reached while this PC does not know its own address.</source>
        <translation>이 PC의 주소를 알아내기 전에는 상대 PC에 연결할 수 없습니다.</translation>
    </message>
    <message>
        <source>The other PC cannot be reached: neither its router nor this PC&apos;s lets a connection in, and nobody relays. Turn on UPnP in either router, or run `potluck serve --relay` on a PC that can be connected to.</source>
        <translation>상대 PC에 연결할 수 없습니다. 양쪽 공유기 모두 연결을 받지 않고, 중계하는 PC도 없습니다. 어느 한쪽 공유기에서 UPnP를 켜거나, 연결을 받을 수 있는 PC에서 `potluck serve --relay`를 실행하세요.</translation>
    </message>
    <message>
        <source>The other PC closed the connection.</source>
        <translation>상대 PC가 연결을 끊었습니다.</translation>
    </message>
    <message>
        <source>The other PC could not be reached through a volunteer.</source>
        <translation>중계를 통해 상대 PC에 연결하지 못했습니다.</translation>
    </message>
    <message>
        <source>The other PC could not be reached through the two routers.</source>
        <translation>두 공유기를 거쳐 상대 PC에 연결하지 못했습니다.</translation>
    </message>
    <message>
        <source>The other PC could not prove its identity.</source>
        <translation>상대 PC가 신원을 증명하지 못했습니다.</translation>
    </message>
    <message>
        <source>The other PC did not answer a request to connect.</source>
        <translation>상대 PC가 연결 요청에 응답하지 않았습니다.</translation>
    </message>
    <message>
        <source>The other PC does not accept connections.</source>
        <translation>상대 PC가 연결을 받지 않습니다.</translation>
    </message>
    <message>
        <source>The other PC gave a wrong result.</source>
        <translation>상대 PC가 틀린 결과를 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC has another known-answer digest, so one of the two computes wrongly: reinstall Potluck.</source>
        <translation>상대 PC와 자체 검사 결과가 다릅니다. 둘 중 하나가 잘못 계산하고 있으니 Potluck을 다시 설치하세요.</translation>
    </message>
    <message>
        <source>The other PC has arithmetic version {theirs}, and this PC has {ours}: update Potluck on that PC.</source>
        <translation>상대 PC의 연산 버전은 {theirs}, 이 PC는 {ours}입니다. 상대 PC의 Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>The other PC has arithmetic version {theirs}, and this PC has {ours}: update Potluck on this PC.</source>
        <translation>상대 PC의 연산 버전은 {theirs}, 이 PC는 {ours}입니다. 이 PC의 Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>The other PC has protocol version {theirs}, and this PC has {ours}: update Potluck on that PC.</source>
        <translation>상대 PC의 프로토콜 버전은 {theirs}, 이 PC는 {ours}입니다. 상대 PC의 Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>The other PC has protocol version {theirs}, and this PC has {ours}: update Potluck on this PC.</source>
        <translation>상대 PC의 프로토콜 버전은 {theirs}, 이 PC는 {ours}입니다. 이 PC의 Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>The other PC has the ISA {theirs!r}, and this PC {ours!r}: unset POTLUCK_STRICT_BUILDS on both.</source>
        <translation>상대 PC의 명령어 집합은 {theirs!r}, 이 PC는 {ours!r}입니다. 양쪽에서 POTLUCK_STRICT_BUILDS를 해제하세요.</translation>
    </message>
    <message>
        <source>The other PC has the compiler {theirs!r}, and this PC {ours!r}: unset POTLUCK_STRICT_BUILDS on both.</source>
        <translation>상대 PC의 컴파일러는 {theirs!r}, 이 PC는 {ours!r}입니다. 양쪽에서 POTLUCK_STRICT_BUILDS를 해제하세요.</translation>
    </message>
    <message>
        <source>The other PC has the source hash {theirs!r}, and this PC {ours!r}: unset POTLUCK_STRICT_BUILDS on both.</source>
        <translation>상대 PC의 소스 해시는 {theirs!r}, 이 PC는 {ours!r}입니다. 양쪽에서 POTLUCK_STRICT_BUILDS를 해제하세요.</translation>
    </message>
    <message>
        <source>The other PC has this PC&apos;s identity, so one of the two is taking a new one.</source>
        <translation>상대 PC의 키가 이 PC와 같아서 둘 중 하나가 새 키를 만듭니다.</translation>
    </message>
    <message>
        <source>The other PC has to wait until this PC has finished connecting to others.</source>
        <translation>다른 PC와의 연결을 마친 뒤에 상대 PC에 연결합니다.</translation>
    </message>
    <message>
        <source>The other PC hung up at once. It is in another swarm, is full, or takes no calls from the internet.</source>
        <translation>상대 PC가 곧바로 연결을 끊었습니다. 다른 스웜에 속해 있거나, 연결 수가 한도에 이르렀거나, 인터넷에서 오는 연결을 받지 않습니다.</translation>
    </message>
    <message>
        <source>The other PC is blocked.</source>
        <translation>상대 PC는 차단되어 있습니다.</translation>
    </message>
    <message>
        <source>The other PC is in a private swarm.</source>
        <translation>상대 PC는 비공개 스웜에 속해 있습니다.</translation>
    </message>
    <message>
        <source>The other PC is in the swarm that this PC has left.</source>
        <translation>상대 PC는 이 PC가 나온 스웜에 속해 있습니다.</translation>
    </message>
    <message>
        <source>The other PC is no longer at its address.</source>
        <translation>상대 PC가 더 이상 그 주소에 없습니다.</translation>
    </message>
    <message>
        <source>The other PC is off, or the two routers let no connection through. Turn on UPnP in either router, or run `potluck serve --relay` on a PC that can be connected to.</source>
        <translation>상대 PC가 꺼져 있거나 두 공유기가 연결을 통과시키지 않습니다. 어느 한쪽 공유기에서 UPnP를 켜거나, 연결을 받을 수 있는 PC에서 `potluck serve --relay`를 실행하세요.</translation>
    </message>
    <message>
        <source>The other PC is on the internet, which this PC does not use.</source>
        <translation>상대 PC는 인터넷에 있는데, 이 PC는 인터넷을 사용하지 않습니다.</translation>
    </message>
    <message>
        <source>The other PC sent a false chunk.</source>
        <translation>상대 PC가 거짓 조각을 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC sent a false manifest.</source>
        <translation>상대 PC가 거짓 매니페스트를 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC sent a handshake that makes no sense.</source>
        <translation>상대 PC가 잘못된 핸드셰이크를 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC sent a message of {size:,} bytes, where {limit:,} is the limit.</source>
        <translation>상대 PC가 한도인 {limit:,}바이트를 넘는 {size:,}바이트의 메시지를 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC sent a message that makes no sense ({detail}).</source>
        <translation>상대 PC가 알 수 없는 메시지를 보냈습니다({detail}).</translation>
    </message>
    <message>
        <source>The other PC sent a record of the wrong length.</source>
        <translation>상대 PC가 길이가 잘못된 데이터를 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC sent input to a stage that has ended.</source>
        <translation>상대 PC가 이미 끝난 단계에 입력을 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC sent somebody else&apos;s contact details as its own.</source>
        <translation>상대 PC가 다른 PC의 연결 정보를 자신의 것처럼 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC sent something that does not decrypt.</source>
        <translation>상대 PC가 복호화할 수 없는 데이터를 보냈습니다.</translation>
    </message>
    <message>
        <source>The other PC stopped answering.</source>
        <translation>상대 PC가 응답을 멈췄습니다.</translation>
    </message>
    <message>
        <source>This PC has as many peers as it takes.</source>
        <translation>이 PC는 더 많은 PC와 연결할 수 없습니다.</translation>
    </message>
</context>
<context>
    <name>MemberCode</name>
    <message>
        <source>A PC cannot pair with itself, or with a copy of its profile.</source>
        <translation>PC는 자기 자신이나 프로필의 복사본과 페어링할 수 없습니다.</translation>
    </message>
    <message>
        <source>A PC&apos;s name has at most {limit} characters, all of them printable.</source>
        <translation>PC 이름은 표시할 수 있는 문자로 최대 {limit}자까지 쓸 수 있습니다.</translation>
    </message>
    <message>
        <source>A private swarm has at most {limit} members. Remove one first.</source>
        <translation>비공개 스웜의 멤버는 최대 {limit}대입니다. 먼저 한 대를 내보내세요.</translation>
    </message>
    <message>
        <source>Get Potluck here: {page}</source>
        <translation>Potluck 받기: {page}</translation>
    </message>
    <message>
        <source>Join my PCs on Potluck, so that we can run large language models together. Install Potluck, and then click this link or paste this whole message into it: {link}</source>
        <translation>Potluck에서 제 PC들과 함께 대규모 언어 모델을 실행해 보세요. Potluck을 설치한 뒤 이 링크를 클릭하거나 이 메시지 전체를 붙여 넣으면 됩니다: {link}</translation>
    </message>
    <message>
        <source>Looking for PCs is turned off here. Give the address that the other PC shows.</source>
        <translation>이 PC에서는 다른 PC 찾기가 꺼져 있습니다. 상대 PC에 표시된 주소를 입력하세요.</translation>
    </message>
    <message>
        <source>No PC here is called “{name}”, or has a key that begins so. `potluck pool` lists them.</source>
        <translation>이름이 “{name}”이거나 키가 그렇게 시작하는 PC가 없습니다. `potluck pool`로 목록을 볼 수 있습니다.</translation>
    </message>
    <message>
        <source>No PC on this network is adding a PC. Run `potluck pool add` on one, or choose “Add a PC” in its window. If it is still not found, give the address that it shows.</source>
        <translation>이 네트워크에 PC를 추가하고 있는 PC가 없습니다. 한 PC에서 `potluck pool add`를 실행하거나 창에서 “PC 추가”를 선택하세요. 그래도 찾지 못하면 그 PC에 표시된 주소를 입력하세요.</translation>
    </message>
    <message>
        <source>No pairing code is waiting to be confirmed.</source>
        <translation>확인을 기다리는 페어링 코드가 없습니다.</translation>
    </message>
    <message>
        <source>Only the PC that founded the swarm can remove a member. This PC can block it.</source>
        <translation>스웜을 만든 PC만 멤버를 내보낼 수 있습니다. 이 PC에서는 차단할 수 있습니다.</translation>
    </message>
    <message>
        <source>Pairing has closed after {tries} tries that failed. Start it again if they were yours.</source>
        <translation>{tries}번 실패하여 페어링을 닫았습니다. 직접 시도한 것이라면 다시 시작하세요.</translation>
    </message>
    <message>
        <source>Pairing has closed, since no PC asked to join for {minutes} minutes.</source>
        <translation>{minutes}분 동안 참여를 요청한 PC가 없어 페어링을 닫았습니다.</translation>
    </message>
    <message>
        <source>Pairing with {address} failed. {problem} Check the address, and that PC&apos;s firewall.</source>
        <translation>{address} PC와 페어링하지 못했습니다. {problem} 주소와 그 PC의 방화벽을 확인하세요.</translation>
    </message>
    <message>
        <source>Several PCs are adding a PC: {pcs}. Give the address of the one to join.</source>
        <translation>여러 PC가 PC를 추가하고 있습니다: {pcs}. 참여할 PC의 주소를 입력하세요.</translation>
    </message>
    <message>
        <source>Several PCs are called “{name}”. Give the first digits of the key instead.</source>
        <translation>이름이 “{name}”인 PC가 여러 대입니다. 키의 앞자리를 대신 입력하세요.</translation>
    </message>
    <message>
        <source>The PC at {address} is not adding a PC now, or is pairing with another. Run `potluck pool add` there, or choose “Add a PC” in its window.</source>
        <translation>{address}의 PC는 지금 PC를 추가하고 있지 않거나 다른 PC와 페어링 중입니다. 그 PC에서 `potluck pool add`를 실행하거나 창에서 “PC 추가”를 선택하세요.</translation>
    </message>
    <message>
        <source>The code was not confirmed on both PCs in time. Try again.</source>
        <translation>제한 시간 안에 두 PC 모두에서 코드를 확인하지 않았습니다. 다시 시도하세요.</translation>
    </message>
    <message>
        <source>The code was not confirmed on this PC, so {name} and this PC were not paired.</source>
        <translation>이 PC에서 코드를 확인하지 않아 {name} PC와 페어링하지 않았습니다.</translation>
    </message>
    <message>
        <source>The code was not confirmed on {name}, so it and this PC were not paired.</source>
        <translation>{name}에서 코드를 확인하지 않아 페어링하지 않았습니다.</translation>
    </message>
    <message>
        <source>The founder removed it from the swarm.</source>
        <translation>스웜을 만든 PC가 내보냈습니다.</translation>
    </message>
    <message>
        <source>The pairing with {name} was broken off. Try again.</source>
        <translation>{name} PC와의 페어링이 중단되었습니다. 다시 시도하세요.</translation>
    </message>
    <message>
        <source>This PC is already pairing. Finish or cancel that first.</source>
        <translation>이 PC는 이미 페어링 중입니다. 먼저 끝내거나 취소하세요.</translation>
    </message>
    <message>
        <source>This chat is kept to the PCs that you chose, so no others were counted.</source>
        <translation>이 대화는 선택한 PC에서만 계산하도록 되어 있어 다른 PC는 포함하지 않았습니다.</translation>
    </message>
    <message>
        <source>You removed it from the swarm.</source>
        <translation>스웜에서 직접 내보냈습니다.</translation>
    </message>
    <message>
        <source>{name} is blocked on this PC. Unblock it before pairing with it.</source>
        <translation>{name} PC는 이 PC에서 차단되어 있습니다. 차단을 해제한 뒤 페어링하세요.</translation>
    </message>
    <message>
        <source>{name} is not another member of this PC&apos;s private swarm.</source>
        <translation>{name} PC는 이 비공개 스웜의 다른 멤버가 아닙니다.</translation>
    </message>
</context>
<context>
    <name>NetCode</name>
    <message>
        <source>Also: {problems}</source>
        <translation>참고: {problems}</translation>
    </message>
    <message>
        <source>Cannot listen on {address}: {reason}. Choose another address or port with --listen.</source>
        <translation>{address}에서 연결을 받을 수 없습니다: {reason}. --listen으로 다른 주소나 포트를 지정하세요.</translation>
    </message>
    <message>
        <source>Only callers on this PC&apos;s own networks are answered. To answer others too, use --listen {address} or --discover internet.</source>
        <translation>이 PC가 속한 네트워크에서 오는 연결에만 응답합니다. 다른 곳에서 오는 연결도 받으려면 --listen {address} 또는 --discover internet을 사용하세요.</translation>
    </message>
    <message>
        <source>Only the PC that founded this swarm can replace its invite. Do it there.</source>
        <translation>초대장은 이 스웜을 만든 PC에서만 교체할 수 있습니다. 그 PC에서 교체하세요.</translation>
    </message>
    <message>
        <source>Still looking for other PCs on the internet.</source>
        <translation>인터넷에서 다른 PC를 계속 찾고 있습니다.</translation>
    </message>
    <message>
        <source>That invite was made by a newer Potluck. Update this one.</source>
        <translation>더 새로운 버전의 Potluck에서 만든 초대장입니다. Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>That is not a whole invite. Copy all of the link from `potluck invite`.</source>
        <translation>완전한 초대장이 아닙니다. `potluck invite`가 보여 준 링크 전체를 복사하세요.</translation>
    </message>
    <message>
        <source>That text has more than one invite. Copy only the one that you want.</source>
        <translation>초대장이 둘 이상 들어 있습니다. 원하는 초대장 하나만 복사하세요.</translation>
    </message>
    <message>
        <source>The key {key} is not blocked. `potluck status` lists those that are.</source>
        <translation>{key} 키는 차단되어 있지 않습니다. 차단된 키는 `potluck status`에서 볼 수 있습니다.</translation>
    </message>
    <message>
        <source>The model {model} needs operations that the other PC computes differently ({sets}), so that PC is not used for it. Update Potluck on both.</source>
        <translation>모델 {model}에 필요한 연산({sets})을 상대 PC가 다르게 계산해서 이 모델에는 그 PC를 쓰지 않습니다. 양쪽의 Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>The model {model} needs operations that the other PC lacks ({sets}), so that PC is not used for it. Ask its owner to update Potluck.</source>
        <translation>모델 {model}에 필요한 연산({sets})이 상대 PC에 없어 이 모델에는 그 PC를 쓰지 않습니다. 그 PC의 주인에게 Potluck 업데이트를 요청하세요.</translation>
    </message>
    <message>
        <source>The running node has --discover {mode}, so {asked} is not honoured.</source>
        <translation>실행 중인 Potluck이 --discover {mode} 상태여서 {asked} 옵션은 적용되지 않습니다.</translation>
    </message>
    <message>
        <source>The running node has other servers, so {flag} is not honoured.</source>
        <translation>실행 중인 Potluck이 다른 서버를 쓰고 있어 {flag} 옵션은 적용되지 않습니다.</translation>
    </message>
    <message>
        <source>The running node listens on {address}, so --listen is not honoured.</source>
        <translation>실행 중인 Potluck이 {address}에서 연결을 받고 있어 --listen은 적용되지 않습니다.</translation>
    </message>
    <message>
        <source>The running node takes other builds, so POTLUCK_STRICT_BUILDS is not honoured.</source>
        <translation>실행 중인 Potluck이 다른 빌드도 받아들이고 있어 POTLUCK_STRICT_BUILDS는 적용되지 않습니다.</translation>
    </message>
    <message>
        <source>The running node uses {kernels}, so POTLUCK_KERNELS is not honoured.</source>
        <translation>실행 중인 Potluck이 {kernels} 커널을 쓰고 있어 POTLUCK_KERNELS는 적용되지 않습니다.</translation>
    </message>
    <message>
        <source>The running node works with nobody else, so --peer is not honoured.</source>
        <translation>실행 중인 Potluck이 다른 PC와 함께하지 않아 --peer는 적용되지 않습니다.</translation>
    </message>
    <message>
        <source>This PC is in no private swarm, so there is none to leave.</source>
        <translation>이 PC는 비공개 스웜에 속해 있지 않아 나갈 스웜이 없습니다.</translation>
    </message>
    <message>
        <source>blocked by you</source>
        <translation>직접 차단함</translation>
    </message>
    <message>
        <source>mDNS does not work here ({reason}), so name peers with --peer.</source>
        <translation>여기서는 mDNS가 동작하지 않습니다({reason}). --peer로 다른 PC를 지정하세요.</translation>
    </message>
    <message>
        <source>{peer}: {problem}</source>
        <translation>{peer}: {problem}</translation>
    </message>
</context>
<context>
    <name>NodeCode</name>
    <message>
        <source>An argument is not valid Unicode, or is too large a number. Correct it.</source>
        <translation>입력한 값이 올바른 유니코드가 아니거나 너무 큰 수입니다. 값을 고치세요.</translation>
    </message>
    <message>
        <source>An option has a wrong value ({reason}). Correct it.</source>
        <translation>옵션 값이 잘못되었습니다({reason}). 값을 고치세요.</translation>
    </message>
    <message>
        <source>Moving the store</source>
        <translation>모델 폴더를 옮기는 중</translation>
    </message>
    <message>
        <source>Not contributing</source>
        <translation>기여하지 않는 중</translation>
    </message>
    <message>
        <source>POTLUCK_HOME may hold other files too, so --erase leaves it. Delete it yourself.</source>
        <translation>POTLUCK_HOME에는 다른 파일도 있을 수 있어 --erase로 지우지 않습니다. 직접 삭제하세요.</translation>
    </message>
    <message>
        <source>Parts of {names} are missing. Restore them with `potluck get` or `potluck add`.</source>
        <translation>{names}의 일부가 없습니다. `potluck get`이나 `potluck add`로 복구하세요.</translation>
    </message>
    <message>
        <source>Potluck is already running for this user. Quit it first, or change it with `potluck set`.</source>
        <translation>이 사용자의 Potluck이 이미 실행 중입니다. 먼저 종료하거나 `potluck set`으로 설정을 바꾸세요.</translation>
    </message>
    <message>
        <source>Potluck is quitting. Try again in a moment.</source>
        <translation>Potluck을 종료하는 중입니다. 잠시 후 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Potluck is still running, perhaps in a terminal. End it there.</source>
        <translation>Potluck이 아직 실행 중입니다. 터미널에서 실행했다면 그곳에서 종료하세요.</translation>
    </message>
    <message>
        <source>The Potluck node has stopped. Run the command again.</source>
        <translation>Potluck 엔진이 멈췄습니다. 다시 시도하세요.</translation>
    </message>
    <message>
        <source>The Potluck that is running is another release, and its answer cannot be read. End it with `potluck quit`, and try again.</source>
        <translation>실행 중인 Potluck의 버전이 달라 응답을 읽을 수 없습니다. `potluck quit`으로 종료한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>The reply was stopped, because this PC&apos;s network or swarm has changed.</source>
        <translation>이 PC의 네트워크나 스웜이 바뀌어 답변을 중단했습니다.</translation>
    </message>
    <message>
        <source>The store is already being moved. Let that finish, or stop it.</source>
        <translation>이미 모델 폴더를 옮기고 있습니다. 끝날 때까지 기다리거나 중지하세요.</translation>
    </message>
    <message>
        <source>The store is in use, perhaps because a model is being added or fetched. Move it when that has finished.</source>
        <translation>모델을 추가하거나 받는 등 모델 폴더를 사용하고 있습니다. 그 작업이 끝난 뒤에 옮기세요.</translation>
    </message>
    <message>
        <source>There is no display on which to ask. Use `potluck join` with that link.</source>
        <translation>확인 창을 띄울 화면이 없습니다. 그 링크로 `potluck join`을 실행하세요.</translation>
    </message>
    <message>
        <source>Waiting until the store has been moved.</source>
        <translation>모델 폴더를 다 옮길 때까지 기다립니다.</translation>
    </message>
</context>
<context>
    <name>PauseCode</name>
    <message>
        <source>it is busy</source>
        <translation>다른 작업으로 바쁩니다</translation>
    </message>
    <message>
        <source>it is on battery</source>
        <translation>배터리를 사용 중입니다</translation>
    </message>
    <message>
        <source>it is outside its schedule</source>
        <translation>정해 둔 시간이 아닙니다</translation>
    </message>
    <message>
        <source>it is set to work with nobody else</source>
        <translation>다른 PC와 함께하지 않도록 설정되어 있습니다</translation>
    </message>
    <message>
        <source>it is short of memory</source>
        <translation>메모리가 부족합니다</translation>
    </message>
    <message>
        <source>its network is metered</source>
        <translation>데이터 요금제 네트워크입니다</translation>
    </message>
    <message>
        <source>its owner has not agreed to this network</source>
        <translation>PC 주인이 이 네트워크에 동의하지 않았습니다</translation>
    </message>
    <message>
        <source>its owner has paused it</source>
        <translation>PC 주인이 일시 중지했습니다</translation>
    </message>
    <message>
        <source>its owner needs it</source>
        <translation>PC 주인이 PC를 사용해야 합니다</translation>
    </message>
</context>
<context>
    <name>PcCode</name>
    <message>
        <source>Being asked.</source>
        <translation>요청하는 중입니다.</translation>
    </message>
    <message>
        <source>Downloading its part.</source>
        <translation>맡은 부분을 내려받는 중입니다.</translation>
    </message>
    <message>
        <source>Finishing a chat with another model first.</source>
        <translation>다른 모델의 대화를 먼저 마치는 중입니다.</translation>
    </message>
    <message>
        <source>It cannot download its part. {reason}</source>
        <translation>맡은 부분을 내려받을 수 없습니다. {reason}</translation>
    </message>
    <message>
        <source>It does not trust this PC&apos;s key. Pair the two PCs.</source>
        <translation>이 PC의 키를 신뢰하지 않습니다. 두 PC를 페어링하세요.</translation>
    </message>
    <message>
        <source>It has too many open requests. Cancel one, or wait.</source>
        <translation>진행 중인 요청이 너무 많습니다. 하나를 취소하거나 기다리세요.</translation>
    </message>
    <message>
        <source>It is set never to take part. Its owner can change that there.</source>
        <translation>참여하지 않도록 설정되어 있습니다. 소유자가 그 PC에서 바꿀 수 있습니다.</translation>
    </message>
    <message>
        <source>It serves only the models that its owner chose.</source>
        <translation>소유자가 고른 모델만 실행합니다.</translation>
    </message>
    <message>
        <source>Its Potluck is too old to download a part. Update it there.</source>
        <translation>Potluck이 오래되어 일부를 내려받을 수 없습니다. 그 PC에서 업데이트하세요.</translation>
    </message>
    <message>
        <source>Its disk is full. Free some space there, or give more disk.</source>
        <translation>디스크가 가득 찼습니다. 그 PC에서 공간을 비우거나 디스크를 더 제공하세요.</translation>
    </message>
    <message>
        <source>Its owner declined. Ask them, and try again.</source>
        <translation>소유자가 거절했습니다. 소유자에게 부탁한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Its owner removed this model there.</source>
        <translation>소유자가 그 PC에서 이 모델을 삭제했습니다.</translation>
    </message>
    <message>
        <source>Its part is ready.</source>
        <translation>맡은 부분이 준비되었습니다.</translation>
    </message>
    <message>
        <source>Loading its part.</source>
        <translation>맡은 부분을 불러오는 중입니다.</translation>
    </message>
    <message>
        <source>Not contributing now. Turn on Contribute there.</source>
        <translation>지금은 기여하지 않고 있습니다. 그 PC에서 기여를 켜세요.</translation>
    </message>
    <message>
        <source>Offline. Start Potluck there.</source>
        <translation>오프라인입니다. 그 PC에서 Potluck을 시작하세요.</translation>
    </message>
    <message>
        <source>The hub does not let it download this model. Set HF_TOKEN there, or add the model on this PC first.</source>
        <translation>허브가 이 모델의 다운로드를 허용하지 않습니다. 그 PC에서 HF_TOKEN을 설정하거나, 이 PC에 모델을 먼저 추가하세요.</translation>
    </message>
    <message>
        <source>Waiting for its owner to agree there.</source>
        <translation>소유자가 그 PC에서 동의하기를 기다리는 중입니다.</translation>
    </message>
    <message>
        <source>Waiting for its owner to allow the use of its Hugging Face token.</source>
        <translation>소유자가 Hugging Face 토큰 사용을 허용하기를 기다리는 중입니다.</translation>
    </message>
    <message>
        <source>Waiting for the other PCs.</source>
        <translation>다른 PC를 기다리는 중입니다.</translation>
    </message>
</context>
<context>
    <name>ReachabilityCode</name>
    <message>
        <source>Another PC has tested that.</source>
        <translation>다른 PC가 확인했습니다.</translation>
    </message>
    <message>
        <source>Finding out how other PCs can reach this one.</source>
        <translation>다른 PC가 이 PC에 연결할 수 있는 방법을 확인하는 중입니다.</translation>
    </message>
    <message>
        <source>No other PC has tested that yet.</source>
        <translation>아직 다른 PC가 확인하지 않았습니다.</translation>
    </message>
    <message>
        <source>No volunteer is passing traffic on. It would help if somebody whose PC can be connected to turned on relaying.</source>
        <translation>중계하는 PC가 없습니다. 연결을 받을 수 있는 PC에서 중계를 켜면 도움이 됩니다.</translation>
    </message>
    <message>
        <source>On the internet, Potluck finds other PCs through the public directory that BitTorrent programs use (the Mainline DHT). It shares no files there, but anyone who looks can see your IP address.</source>
        <translation>Potluck은 인터넷에서 BitTorrent 프로그램이 쓰는 공개 디렉터리(Mainline DHT)로 다른 PC를 찾습니다. 그곳에 파일을 공유하지는 않지만 누구나 내 IP 주소를 볼 수 있습니다.</translation>
    </message>
    <message>
        <source>Other PCs can connect straight to this one.</source>
        <translation>다른 PC가 이 PC에 바로 연결할 수 있습니다.</translation>
    </message>
    <message>
        <source>Other PCs cannot connect to this one by themselves, so Potluck arranges each connection.</source>
        <translation>다른 PC가 이 PC에 직접 연결할 수 없어 Potluck이 연결을 주선합니다.</translation>
    </message>
    <message>
        <source>Other PCs tried to connect to this one, and did not get through. Allowing Potluck in this PC&apos;s firewall would help.</source>
        <translation>다른 PC가 연결을 시도했지만 실패했습니다. 이 PC의 방화벽에서 Potluck을 허용해 보세요.</translation>
    </message>
    <message>
        <source>Potluck was told to accept only programs on this PC. Start it without --listen.</source>
        <translation>이 PC의 프로그램만 받도록 실행되었습니다. --listen 없이 시작하세요.</translation>
    </message>
    <message>
        <source>The directory in which PCs find each other does not answer, so only PCs that were met before can be found. This network may block it. Another network would help.</source>
        <translation>PC들이 서로를 찾는 디렉터리가 응답하지 않아 전에 만난 PC만 찾을 수 있습니다. 네트워크가 막고 있을 수 있으니 다른 네트워크를 사용해 보세요.</translation>
    </message>
    <message>
        <source>The servers that tell a PC its internet address do not answer. This network may block them, as offices and hotels often do. Another network would help.</source>
        <translation>인터넷 주소를 알려 주는 서버가 응답하지 않습니다. 회사나 호텔처럼 네트워크가 막고 있을 수 있으니 다른 네트워크를 사용해 보세요.</translation>
    </message>
    <message>
        <source>This PC cannot relay for others, because they cannot connect to it.</source>
        <translation>다른 PC가 이 PC에 연결할 수 없어 중계할 수 없습니다.</translation>
    </message>
    <message>
        <source>This PC does not look for others on the internet.</source>
        <translation>이 PC는 인터넷에서 다른 PC를 찾지 않습니다.</translation>
    </message>
    <message>
        <source>This PC is not connected to the internet.</source>
        <translation>이 PC는 인터넷에 연결되어 있지 않습니다.</translation>
    </message>
    <message>
        <source>Your internet provider shares one address among many homes, which keeps other PCs out. Many providers give you a public address, or IPv6, if you ask.</source>
        <translation>통신사가 주소 하나를 여러 집에 나누어 주고 있어 다른 PC가 들어오지 못합니다. 요청하면 공인 IP 주소나 IPv6를 주는 통신사가 많습니다.</translation>
    </message>
    <message>
        <source>Your router does not offer to let other PCs in. Turning on UPnP in its settings would help.</source>
        <translation>공유기가 다른 PC의 연결을 열어 주지 않습니다. 공유기 설정에서 UPnP를 켜 보세요.</translation>
    </message>
    <message>
        <source>Your router has agreed to let other PCs connect to this one.</source>
        <translation>공유기가 다른 PC의 연결을 허용했습니다.</translation>
    </message>
    <message>
        <source>Your router is behind a second one, which keeps other PCs out. If both are yours, connect this PC to the one nearest the wall. If the second is your provider&apos;s, ask it for a public address.</source>
        <translation>공유기 앞에 공유기가 하나 더 있어 다른 PC가 들어오지 못합니다. 둘 다 내 것이면 벽 단자에 가까운 공유기에 이 PC를 연결하세요. 통신사 장비라면 공인 IP 주소를 요청하세요.</translation>
    </message>
    <message>
        <source>Your router is of a strict kind. PCs that cannot be connected to either are reached only through a volunteer, which is slower.</source>
        <translation>공유기의 NAT 방식이 엄격합니다. 마찬가지로 연결을 받지 못하는 PC와는 중계를 거쳐야 해서 더 느립니다.</translation>
    </message>
    <message>
        <source>Your router is set up to let other PCs connect to this one.</source>
        <translation>공유기가 다른 PC의 연결을 허용하도록 설정되어 있습니다.</translation>
    </message>
    <message>
        <source>Your router refused to let other PCs in. Allowing this PC in its UPnP settings would help.</source>
        <translation>공유기가 다른 PC의 연결을 거부했습니다. 공유기의 UPnP 설정에서 이 PC를 허용해 보세요.</translation>
    </message>
    <message>
        <source>by a connection from its side</source>
        <translation>상대 쪽에서 연결</translation>
    </message>
    <message>
        <source>directly</source>
        <translation>직접 연결</translation>
    </message>
    <message>
        <source>through a volunteer</source>
        <translation>중계를 통해</translation>
    </message>
    <message>
        <source>through both routers</source>
        <translation>양쪽 공유기를 통해</translation>
    </message>
    <message>
        <source>through its router</source>
        <translation>상대 공유기를 통해</translation>
    </message>
</context>
<context>
    <name>RefusalCode</name>
    <message>
        <source>The donor cannot get those layers.</source>
        <translation>상대 PC가 그 레이어를 받을 수 없습니다.</translation>
    </message>
    <message>
        <source>The donor could not run an expert.</source>
        <translation>상대 PC가 전문가를 실행하지 못했습니다.</translation>
    </message>
    <message>
        <source>The donor does not change its share.</source>
        <translation>상대 PC가 맡은 몫을 바꾸지 않습니다.</translation>
    </message>
    <message>
        <source>The donor does not have that chunk.</source>
        <translation>상대 PC에 그 조각이 없습니다.</translation>
    </message>
    <message>
        <source>The donor does not offer that model.</source>
        <translation>상대 PC가 그 모델을 제공하지 않습니다.</translation>
    </message>
    <message>
        <source>The donor does not run that expert.</source>
        <translation>상대 PC가 그 전문가를 실행하지 않습니다.</translation>
    </message>
    <message>
        <source>The donor does not run those layers.</source>
        <translation>상대 PC가 그 레이어를 실행하지 않습니다.</translation>
    </message>
    <message>
        <source>The donor has no RAM left for this conversation.</source>
        <translation>상대 PC에 이 대화에 쓸 RAM이 남아 있지 않습니다.</translation>
    </message>
    <message>
        <source>The donor has no RAM to spare from other chats.</source>
        <translation>상대 PC의 RAM을 다른 대화가 쓰고 있어 여유가 없습니다.</translation>
    </message>
    <message>
        <source>The donor has too little disk for those layers.</source>
        <translation>상대 PC에 그 레이어를 저장할 디스크 공간이 부족합니다.</translation>
    </message>
    <message>
        <source>The donor is busy.</source>
        <translation>상대 PC가 바쁩니다.</translation>
    </message>
    <message>
        <source>The donor is stepping aside, because {reason}.</source>
        <translation>상대 PC가 기여를 일시 중지합니다: {reason}.</translation>
    </message>
    <message>
        <source>The donor refused, saying: {text}.</source>
        <translation>상대 PC가 거절했습니다: {text}.</translation>
    </message>
</context>
<context>
    <name>SearchCode</name>
    <message>
        <source>A search may have at most {limit} characters.</source>
        <translation>검색어는 최대 {limit}자까지 입력할 수 있습니다.</translation>
    </message>
    <message>
        <source>HF_HUB_OFFLINE is set, so Hugging Face was not searched.</source>
        <translation>HF_HUB_OFFLINE이 설정되어 있어 Hugging Face는 검색하지 않았습니다.</translation>
    </message>
    <message>
        <source>Hugging Face did not answer, so its models are missing from these results.</source>
        <translation>Hugging Face가 응답하지 않아 그곳의 모델은 결과에서 빠졌습니다.</translation>
    </message>
    <message>
        <source>Hugging Face limits how often it is searched. Try again in {seconds} s for its models.</source>
        <translation>Hugging Face가 검색 횟수를 제한하고 있습니다. 그곳의 모델은 {seconds}초 뒤에 다시 검색하세요.</translation>
    </message>
    <message>
        <source>Hugging Face refused the search, so its models are missing from these results.</source>
        <translation>Hugging Face가 검색을 거부하여 그곳의 모델은 결과에서 빠졌습니다.</translation>
    </message>
    <message>
        <source>It has no GGUF or safetensors model that Potluck could run.</source>
        <translation>Potluck이 실행할 수 있는 GGUF 또는 safetensors 모델이 없습니다.</translation>
    </message>
    <message>
        <source>Potluck cannot run the architecture {architecture} yet.</source>
        <translation>Potluck은 아직 {architecture} 아키텍처를 실행할 수 없습니다.</translation>
    </message>
    <message>
        <source>Potluck cannot run weights of the type {kind}.</source>
        <translation>Potluck은 {kind} 형식의 가중치를 실행할 수 없습니다.</translation>
    </message>
    <message>
        <source>Type a part of a model&apos;s name, such as qwen3:4b, or paste its address.</source>
        <translation>qwen3:4b처럼 모델 이름의 일부를 입력하거나 주소를 붙여 넣으세요.</translation>
    </message>
</context>
<context>
    <name>ShimCode</name>
    <message>
        <source>The shim cannot work on this PC&apos;s file systems, so the whole folder is fetched first.</source>
        <translation>이 PC의 파일 시스템에서는 shim이 동작하지 않아 폴더 전체를 먼저 받습니다.</translation>
    </message>
    <message>
        <source>The shim is not available on this system, so the whole folder is fetched first.</source>
        <translation>이 시스템에서는 shim을 쓸 수 없어 폴더 전체를 먼저 받습니다.</translation>
    </message>
    <message>
        <source>potluck: A read failed. {problem}</source>
        <translation>potluck: 읽기에 실패했습니다. {problem}</translation>
    </message>
    <message>
        <source>potluck: The mirror did not fit in the disk quota, so the next run copies from the store again. `potluck set disk SIZE` makes room.</source>
        <translation>potluck: 미러가 디스크 한도를 넘어 다음 실행 때 모델 폴더에서 다시 복사합니다. `potluck set disk SIZE`로 한도를 늘릴 수 있습니다.</translation>
    </message>
</context>
<context>
    <name>StoreCode</name>
    <message>
        <source>A model is being added or fetched, or a program runs with one. Move the store when that has finished.</source>
        <translation>모델을 추가하거나 받는 중이거나, 모델을 쓰는 프로그램이 실행 중입니다. 끝난 뒤에 모델 폴더를 옮기세요.</translation>
    </message>
    <message>
        <source>A part of the model is missing from this PC, or damaged.</source>
        <translation>모델의 일부가 이 PC에 없거나 손상되었습니다.</translation>
    </message>
    <message>
        <source>Another Potluck is donating from {folder}. Turn that one off first.</source>
        <translation>다른 Potluck이 {folder}에서 기여하고 있습니다. 그쪽을 먼저 끄세요.</translation>
    </message>
    <message>
        <source>Another Potluck keeps {folder} locked. Let it finish, or end it.</source>
        <translation>다른 Potluck이 {folder} 폴더를 잠그고 있습니다. 끝날 때까지 기다리거나 그 Potluck을 종료하세요.</translation>
    </message>
    <message>
        <source>It is larger than {size}, or lists more than {chunks:,} chunks.</source>
        <translation>{size}보다 크거나 조각이 {chunks:,}개보다 많습니다.</translation>
    </message>
    <message>
        <source>It is malformed ({reason}).</source>
        <translation>형식이 잘못되었습니다({reason}).</translation>
    </message>
    <message>
        <source>Its space is freed once the damaged model {root} is added again or removed.</source>
        <translation>손상된 {root} 모델을 다시 추가하거나 삭제하면 공간이 확보됩니다.</translation>
    </message>
    <message>
        <source>No peer that can be reached has the model {root}. Start Potluck and contribute on a PC that has it, or name that PC with --peer. {hint}</source>
        <translation>연결할 수 있는 PC 중에 {root} 모델을 가진 PC가 없습니다. 모델이 있는 PC에서 Potluck을 켜고 기여하거나, --peer로 그 PC를 지정하세요. {hint}</translation>
    </message>
    <message>
        <source>Only a key that you do not trust names a model {name!r}. If you know its publisher, run `potluck trust {key}`; or use its root, {root}.</source>
        <translation>{name!r} 이름은 신뢰하지 않는 키만 붙였습니다. 게시자를 안다면 `potluck trust {key}`를 실행하고, 아니면 루트({root})를 사용하세요.</translation>
    </message>
    <message>
        <source>That is not a validly signed claim. Copy the whole line from `potluck key sign`.</source>
        <translation>올바르게 서명된 이름 증명이 아닙니다. `potluck key sign`이 출력한 줄 전체를 복사하세요.</translation>
    </message>
    <message>
        <source>The claim is for the model {root}, which is not on this PC. Add it first.</source>
        <translation>이 증명은 이 PC에 없는 모델 {root}의 것입니다. 모델을 먼저 추가하세요.</translation>
    </message>
    <message>
        <source>The disk of {folder} does not keep what is written. Check the drive.</source>
        <translation>{folder}의 디스크에 쓴 내용이 보존되지 않습니다. 드라이브를 점검하세요.</translation>
    </message>
    <message>
        <source>The disk of {folder} is too full: {needed} are needed and {spare} can be spared. Free some space, or choose a folder on another drive.</source>
        <translation>{folder}의 디스크 공간이 부족합니다. {needed}가 필요한데 {spare}만 쓸 수 있습니다. 공간을 비우거나 다른 드라이브의 폴더를 선택하세요.</translation>
    </message>
    <message>
        <source>The disk of {folder} is too full: {needed} are needed and {spare} can be spared. Free some space, or use `potluck store move`.</source>
        <translation>{folder}의 디스크 공간이 부족합니다. {needed}가 필요한데 {spare}만 쓸 수 있습니다. 공간을 비우거나 `potluck store move`로 모델 폴더를 옮기세요.</translation>
    </message>
    <message>
        <source>The donated disk is full. Give more of it, to hold more.</source>
        <translation>기여한 디스크 공간이 가득 찼습니다. 더 보관하려면 공간을 늘리세요.</translation>
    </message>
    <message>
        <source>The folder&apos;s name, {name!r}, cannot be a model&apos;s name. Give one with --name.</source>
        <translation>폴더 이름({name!r})은 모델 이름으로 쓸 수 없습니다. --name으로 이름을 지정하세요.</translation>
    </message>
    <message>
        <source>The key {key} is not trusted. `potluck trust` lists those that are.</source>
        <translation>{key} 키는 신뢰하는 키가 아닙니다. `potluck trust`로 신뢰하는 키를 볼 수 있습니다.</translation>
    </message>
    <message>
        <source>The model was removed while it was being fetched. Get it again.</source>
        <translation>받는 동안 모델이 삭제되었습니다. 다시 받으세요.</translation>
    </message>
    <message>
        <source>The model&apos;s manifest gives a chunk a wrong size. Ask its publisher to mend it.</source>
        <translation>모델의 매니페스트에 조각 크기가 잘못 적혀 있습니다. 게시자에게 수정을 요청하세요.</translation>
    </message>
    <message>
        <source>The model&apos;s manifest is refused. {problem} Ask its publisher to mend it.</source>
        <translation>모델의 매니페스트를 받아들일 수 없습니다. {problem} 게시자에게 수정을 요청하세요.</translation>
    </message>
    <message>
        <source>The name {path!r} is not safe on every system.</source>
        <translation>{path!r} 이름은 일부 시스템에서 안전하지 않습니다.</translation>
    </message>
    <message>
        <source>The name {path!r} is not valid Unicode.</source>
        <translation>{path!r} 이름은 올바른 유니코드가 아닙니다.</translation>
    </message>
    <message>
        <source>The name {path!r} is too long.</source>
        <translation>{path!r} 이름이 너무 깁니다.</translation>
    </message>
    <message>
        <source>The names {first!r} and {second!r} would be the same file.</source>
        <translation>두 이름({first!r}, {second!r})이 같은 파일이 됩니다.</translation>
    </message>
    <message>
        <source>The path {path!r} has characters that cannot be used. Give another one.</source>
        <translation>경로 {path!r}에 쓸 수 없는 문자가 있습니다. 다른 경로를 지정하세요.</translation>
    </message>
    <message>
        <source>The path {path!r} is too long for this system. Give a shorter one.</source>
        <translation>{path!r} 경로가 이 시스템에서 쓰기에 너무 깁니다. 더 짧은 경로를 지정하세요.</translation>
    </message>
    <message>
        <source>The store is no longer at {folder}. Plug its drive in, or empty `store` in settings.json.</source>
        <translation>{folder}에 모델 폴더가 없습니다. 그 드라이브를 연결하거나 settings.json의 `store`를 비우세요.</translation>
    </message>
    <message>
        <source>There is no folder {folder}. Give the folder that holds the model&apos;s files.</source>
        <translation>{folder} 폴더가 없습니다. 모델 파일이 든 폴더를 지정하세요.</translation>
    </message>
    <message>
        <source>There is no model {name!r} on this PC or its peers. See `potluck models`, or get it with `potluck add`. {hint}</source>
        <translation>이 PC에도 다른 PC에도 {name!r} 모델이 없습니다. `potluck models`로 확인하거나 `potluck add`로 받으세요. {hint}</translation>
    </message>
    <message>
        <source>There is no model {name!r} on this PC. See `potluck models`.</source>
        <translation>이 PC에 {name!r} 모델이 없습니다. `potluck models`로 확인하세요.</translation>
    </message>
    <message>
        <source>This is a published folder, not a packed model. Write it out with `potluck get MODEL --output FOLDER`, and pack that with `potluck add FOLDER`.</source>
        <translation>준비된 모델이 아니라 게시된 폴더입니다. `potluck get MODEL --output FOLDER`로 파일을 꺼낸 뒤 `potluck add FOLDER`로 추가하세요.</translation>
    </message>
    <message>
        <source>This model was made by a newer Potluck. Update this one.</source>
        <translation>더 새로운 버전의 Potluck에서 만든 모델입니다. Potluck을 업데이트하세요.</translation>
    </message>
    <message>
        <source>This model&apos;s pack has no usable {path}. Add the model from its original files.</source>
        <translation>이 모델에는 쓸 수 있는 {path} 파일이 없습니다. 원본 파일로 모델을 추가하세요.</translation>
    </message>
    <message>
        <source>You may not write to {folder}. Choose another folder.</source>
        <translation>{folder}에 쓸 권한이 없습니다. 다른 폴더를 선택하세요.</translation>
    </message>
    <message>
        <source>{folder} cannot be published. {problem} Rename it.</source>
        <translation>{folder} 폴더를 게시할 수 없습니다. {problem} 이름을 바꾸세요.</translation>
    </message>
    <message>
        <source>{folder} has more than {limit:,} files. Give the model&apos;s own folder.</source>
        <translation>{folder}에 파일이 {limit:,}개보다 많습니다. 모델만 든 폴더를 지정하세요.</translation>
    </message>
    <message>
        <source>{folder} holds Potluck&apos;s own store. Give the model&apos;s own folder.</source>
        <translation>{folder} 안에 Potluck의 모델 폴더가 있습니다. 모델만 든 폴더를 지정하세요.</translation>
    </message>
    <message>
        <source>{folder} is empty. Give the folder that holds the model&apos;s files.</source>
        <translation>{folder} 폴더가 비어 있습니다. 모델 파일이 든 폴더를 지정하세요.</translation>
    </message>
    <message>
        <source>{folder} is not empty. Choose an empty or a new folder.</source>
        <translation>{folder} 폴더가 비어 있지 않습니다. 빈 폴더나 새 폴더를 선택하세요.</translation>
    </message>
    <message>
        <source>{folder} is read-only, so nothing more can be stored for others. Use `potluck store move`.</source>
        <translation>{folder} 폴더가 읽기 전용이어서 다른 PC를 위해 더 보관할 수 없습니다. `potluck store move`로 모델 폴더를 옮기세요.</translation>
    </message>
    <message>
        <source>{folder} is read-only, so the old copy is still there.</source>
        <translation>{folder} 폴더가 읽기 전용이어서 이전 사본이 그대로 남아 있습니다.</translation>
    </message>
    <message>
        <source>{folder} is the store&apos;s own folder, or nested with it. Choose another.</source>
        <translation>{folder} 폴더는 모델 폴더 자체이거나 모델 폴더와 겹칩니다. 다른 폴더를 선택하세요.</translation>
    </message>
    <message>
        <source>{name!r} cannot be a model&apos;s name, because it begins or ends with a space. Leave that out.</source>
        <translation>{name!r} 이름은 앞이나 뒤에 공백이 있어 모델 이름으로 쓸 수 없습니다. 공백을 빼세요.</translation>
    </message>
    <message>
        <source>{name!r} cannot be a model&apos;s name, because it looks like a root. Choose another.</source>
        <translation>{name!r} 이름은 루트처럼 보여서 모델 이름으로 쓸 수 없습니다. 다른 이름을 정하세요.</translation>
    </message>
    <message>
        <source>{name!r} cannot be a model&apos;s name. Choose up to {limit} printable characters.</source>
        <translation>{name!r}: 모델 이름으로 쓸 수 없습니다. 표시할 수 있는 문자로 {limit}자 이내의 이름을 정하세요.</translation>
    </message>
    <message>
        <source>{path} changed while it was being read. Publish it when it is complete.</source>
        <translation>읽는 동안 {path} 파일이 바뀌었습니다. 파일이 완성된 뒤에 게시하세요.</translation>
    </message>
    <message>
        <source>{path} is a file, where a folder is needed. Give a folder.</source>
        <translation>{path} 항목은 폴더가 아니라 파일입니다. 폴더를 지정하세요.</translation>
    </message>
    <message>
        <source>{path} is a link that leads nowhere, or in a circle. Give the real folder.</source>
        <translation>{path} 항목은 대상이 없거나 순환하는 링크입니다. 실제 폴더를 지정하세요.</translation>
    </message>
    <message>
        <source>{path} is a link, but not to a file. Remove it, or copy what it points to.</source>
        <translation>{path} 항목은 파일을 가리키지 않는 링크입니다. 지우거나 대상을 복사해 넣으세요.</translation>
    </message>
    <message>
        <source>{path} is not an ordinary file. Remove it from the folder.</source>
        <translation>{path} 항목은 일반 파일이 아닙니다. 폴더에서 빼세요.</translation>
    </message>
    <message>
        <source>{size} of the model are missing or damaged here, and no peer has them. Add the model again, or start a PC that has it. {hint}</source>
        <translation>모델 중 {size}가 이 PC에 없거나 손상되었고 다른 PC에도 없습니다. 모델을 다시 추가하거나 모델이 있는 PC를 켜세요. {hint}</translation>
    </message>
    <message>
        <source>{size} of the model are on no peer that can be reached. Contribute on a PC that has all of it. {hint}</source>
        <translation>모델 중 {size}가 연결할 수 있는 어느 PC에도 없습니다. 모델 전체가 있는 PC에서 기여를 켜세요. {hint}</translation>
    </message>
</context>
<context>
    <name>SummaryCode</name>
    <message>
        <source>A good all-rounder for a laptop: questions, summaries and simple code.</source>
        <translation>노트북에 알맞은 다용도 모델로, 질문과 요약, 간단한 코드에 좋습니다.</translation>
    </message>
    <message>
        <source>A very large model, squeezed to fit a few PCs at some cost in accuracy.</source>
        <translation>아주 큰 모델을 PC 몇 대에 맞게 줄였습니다. 정확도는 조금 떨어집니다.</translation>
    </message>
    <message>
        <source>Careful answers, code and agents. Slow on a CPU, since every word uses all of it.</source>
        <translation>꼼꼼한 답변, 코드, 에이전트에 좋습니다. 단어마다 모델 전체를 쓰므로 CPU에서는 느립니다.</translation>
    </message>
    <message>
        <source>Code and agents at the speed of a small model. A good choice for two or three PCs.</source>
        <translation>작은 모델의 속도로 코드와 에이전트 작업을 합니다. PC 두세 대에 알맞습니다.</translation>
    </message>
    <message>
        <source>Everyday questions and short texts in English.</source>
        <translation>영어로 하는 일상적인 질문과 짧은 글에 알맞습니다.</translation>
    </message>
    <message>
        <source>Hard problems, long texts and agents. The best choice for a large pool.</source>
        <translation>어려운 문제, 긴 글, 에이전트에 좋습니다. PC가 많을 때 가장 좋은 선택입니다.</translation>
    </message>
    <message>
        <source>Quick chat and translation on a laptop.</source>
        <translation>노트북에서 빠르게 대화하고 번역합니다.</translation>
    </message>
    <message>
        <source>Qwen3.8 27B in a fraction of the memory, at some cost in accuracy.</source>
        <translation>Qwen3.8 27B를 훨씬 적은 메모리에 담았습니다. 정확도는 조금 떨어집니다.</translation>
    </message>
    <message>
        <source>Reasoning, code and tools on one ordinary PC.</source>
        <translation>일반 PC 한 대에서 추론, 코드, 도구 사용을 해냅니다.</translation>
    </message>
    <message>
        <source>Simple questions in many languages, on a PC with little memory.</source>
        <translation>메모리가 적은 PC에서 여러 언어의 간단한 질문에 답합니다.</translation>
    </message>
    <message>
        <source>Small and quick on any PC. Good for a first try.</source>
        <translation>작고 어떤 PC에서도 빠릅니다. 처음 써 보기에 좋습니다.</translation>
    </message>
    <message>
        <source>Thinks through hard sums and science, and is quick for its size.</source>
        <translation>어려운 계산과 과학 문제를 차근차근 풀고, 크기에 비해 빠릅니다.</translation>
    </message>
    <message>
        <source>Thinks through sums and code, and is quick for its size.</source>
        <translation>계산과 코드를 차근차근 풀고, 크기에 비해 빠릅니다.</translation>
    </message>
    <message>
        <source>Tiny. Rewrites and shortens simple English texts.</source>
        <translation>아주 작습니다. 간단한 영어 글을 고쳐 쓰고 줄입니다.</translation>
    </message>
    <message>
        <source>Writing and knowledge in many languages, and quick for its size.</source>
        <translation>여러 언어의 글쓰기와 지식에 강하고, 크기에 비해 빠릅니다.</translation>
    </message>
    <message>
        <source>Writing and translation in many languages.</source>
        <translation>여러 언어의 글쓰기와 번역에 좋습니다.</translation>
    </message>
</context>
<context>
    <name>TogetherCode</name>
    <message>
        <source>A model that is taken up together cannot also be kept in part. Choose one of the two.</source>
        <translation>함께 받는 모델은 일부만 보관할 수 없습니다. 둘 중 하나를 고르세요.</translation>
    </message>
    <message>
        <source>Asking the other PCs</source>
        <translation>다른 PC에 요청하는 중</translation>
    </message>
    <message>
        <source>Fetching this PC&apos;s part</source>
        <translation>이 PC가 맡은 부분을 가져오는 중</translation>
    </message>
    <message>
        <source>It needs this PC&apos;s Hugging Face token, and waits for your answer.</source>
        <translation>이 PC의 Hugging Face 토큰이 필요하여 응답을 기다리고 있습니다.</translation>
    </message>
    <message>
        <source>It would pack this model differently. Install the same release of Potluck on all PCs.</source>
        <translation>이 모델을 다른 방식으로 변환하게 됩니다. 모든 PC에 같은 버전의 Potluck을 설치하세요.</translation>
    </message>
    <message>
        <source>No PC can download and store the last {size} of this model. Give more disk on one of them, or add a PC.</source>
        <translation>이 모델의 나머지 {size}를 내려받아 저장할 수 있는 PC가 없습니다. 한 PC에서 디스크를 더 제공하거나 PC를 추가하세요.</translation>
    </message>
    <message>
        <source>No other PC of your pool is online. Pair one, or turn it on, and try again.</source>
        <translation>함께 쓰는 PC 중 온라인인 다른 PC가 없습니다. PC를 페어링하거나 켠 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>No other PC takes part.</source>
        <translation>참여하는 다른 PC가 없습니다.</translation>
    </message>
    <message>
        <source>Only a part of {name} is on this PC. Give its id on the hub, or add all of it first.</source>
        <translation>이 PC에는 {name}의 일부만 있습니다. 허브의 ID를 입력하거나 전체를 먼저 추가하세요.</translation>
    </message>
    <message>
        <source>Ready to chat</source>
        <translation>대화할 준비가 되었습니다</translation>
    </message>
    <message>
        <source>That request is no longer open.</source>
        <translation>이미 끝난 요청입니다.</translation>
    </message>
    <message>
        <source>The PCs are downloading their parts</source>
        <translation>각 PC가 맡은 부분을 내려받는 중</translation>
    </message>
    <message>
        <source>The PCs are loading their parts</source>
        <translation>각 PC가 맡은 부분을 불러오는 중</translation>
    </message>
    <message>
        <source>The PCs that take part have no room for {size} of this model. Give more RAM and disk on one of them, add a PC, or choose a smaller quantisation.</source>
        <translation>참여하는 PC에 이 모델의 {size}만큼을 담을 공간이 없습니다. 한 PC에서 RAM과 디스크를 더 제공하거나, PC를 추가하거나, 더 작은 양자화를 고르세요.</translation>
    </message>
    <message>
        <source>The hub does not say which revision of {repository} it serves, so several PCs cannot download it. Add it on this PC first.</source>
        <translation>허브가 {repository}의 리비전을 알려 주지 않아 여러 PC가 함께 내려받을 수 없습니다. 이 PC에 먼저 추가하세요.</translation>
    </message>
    <message>
        <source>The model cannot run without {names}. Start Potluck there, and let it contribute.</source>
        <translation>{names} 없이는 이 모델을 실행할 수 없습니다. 그 PC에서 Potluck을 시작하고 기여를 켜세요.</translation>
    </message>
    <message>
        <source>The parts of {name} do not add up to the expected model, so they were discarded. Update Potluck on all PCs, and try again.</source>
        <translation>{name}의 각 부분을 합친 결과가 예상한 모델과 달라 폐기했습니다. 모든 PC에서 Potluck을 업데이트한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>The request was cancelled.</source>
        <translation>요청이 취소되었습니다.</translation>
    </message>
    <message>
        <source>This PC could not fetch its part: {reason}</source>
        <translation>이 PC가 맡은 부분을 가져오지 못했습니다: {reason}</translation>
    </message>
    <message>
        <source>This PC is in no pool yet. Pair it with another PC, or invite one, and try again.</source>
        <translation>이 PC는 아직 함께 쓰는 PC가 없습니다. 다른 PC와 페어링하거나 초대한 뒤 다시 시도하세요.</translation>
    </message>
    <message>
        <source>Waiting for your answer.</source>
        <translation>응답을 기다리고 있습니다.</translation>
    </message>
    <message>
        <source>What is done is kept, and the work goes on by itself as soon as it can.</source>
        <translation>지금까지 한 작업은 보관되며, 가능해지는 대로 자동으로 계속됩니다.</translation>
    </message>
    <message>
        <source>{name}: {state}</source>
        <translation>{name}: {state}</translation>
    </message>
</context>
<context>
    <name>WindowCode</name>
    <message>
        <source>Potluck is already running, and does not answer. End it, and start it again.</source>
        <translation>Potluck이 이미 실행 중이지만 응답하지 않습니다. 종료한 뒤 다시 시작하세요.</translation>
    </message>
    <message>
        <source>Potluck&apos;s engine did not start ({output}). See potluck.log.</source>
        <translation>Potluck 엔진이 시작되지 않았습니다({output}). potluck.log를 확인하세요.</translation>
    </message>
    <message>
        <source>Potluck&apos;s engine did not start. See potluck.log.</source>
        <translation>Potluck 엔진이 시작되지 않았습니다. potluck.log를 확인하세요.</translation>
    </message>
    <message>
        <source>Prepared so far</source>
        <translation>지금까지 준비됨</translation>
    </message>
</context>
</TS>
