# ruff: noqa: E501
"""What a coding agent reads all day, and needs to see as it is."""

import pytest

from langchain_middlewares.pii import PIIMiddleware
from tests.pii.finding.marked import cases, remarked

CODE = cases("""
uvicorn app:app --host 0.0.0.0  # or 127.0.0.1:8000, [::1]:8000, [::]:80, /0:0:0:0:0:0:0:0:2181
PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "2001:db8::/32"]
netmask 255.255.255.0, groups 224.0.0.251 and ff02::fb
opencv-python 4.10.0.84⏎nvidia-curand-cu12==10.3.5.147⏎nvidia-cudnn-cu12         9.1.0.70
Successfully installed opencv-python-4.10.0.84 types-requests-2.31.0.6 nvidia-cublas-cu12-12.4.5.8
Downloading nvidia_cublas_cu12-12.4.5.8-py3-none-manylinux2014_x86_64.whl
name = "opencv-python"⏎version = "4.10.0.84"
[assembly: AssemblyVersion("1.0.0.0")] Version=4.0.0.0, Culture=neutral
Mozilla/5.0 Chrome/120.0.0.0 Safari/537.36
commonName = "2.5.4.3"; rsa = "1.2.840.113549.1.1.1"; sysDescr = 1.3.6.1.2.1.1.1; ed = "1.3.101.112"
See RFC 3986, section 3.2.2.1.
y = x@self.weight + q@k.T + a@b.transpose(1, 2) + W@x.reshape(-1) + h@layer.weight
x[..., 1::2] = -x[..., ::2] + e[batch, 0::2]
full_name="shop.OrderSpec.input", full_name="os.unlink"
modulus:⏎    d6:fa:d8:36:42:d4:97:29:17⏎    75:c4:dc:79:0f:2c:6e:10
int fd;           \\⏎int name;         \\⏎int pending;      \\
""")
LOGS = cases("""
081109 203615 148 INFO dfs.DataNode$PacketResponder: PacketResponder 1 for block blk_38865049064139660 terminating
081109 204005 35 INFO dfs.FSNamesystem: blk_-6952295868487656571 is added, blk_4111111111111111 size 67108864
nova.compute [req-38101a0b-2096-447d-96ea-a692162415ae 113d3a99c3da401fbd62cc2caa5b96d2] len: 1893 time: 0.2477829
[instance: 41111111-1111-1111-8a4e-010123456789] [b9000564-fe1a-409b-b8cc-415555013212]
- 1117838570 2005.06.03 R02-M1-N0-C:J12-U11 2005-06-03-15.42.50.675872 R02-M1-N0-C:J12-U11 RAS KERNEL INFO
- 1131566461 2005.11.09 dn228 Nov 9 12:01:01 dn228/dn228 crond[2915]: session closed for user root
20171223-22:15:29:606|Step_LSC|30002312|onStandStepChanged 3579
20171223-22:15:29:635|Step_SPUtils|30002312|setTodayTotalDetailSteps=1514038440000##7007##548365##8661##12361##27173954
03-17 16:13:38.811  1702  2395 D WindowManager: token=Token{78af589 ActivityRecord{3b04890 u0 com.example/.Main t761}}
03-17 16:13:38.819  1702  8671 D PowerManagerService: acquire lock=233570404, flags=0x1, tag="View Lock", name=com.android.systemui, uid=10037
03-17 16:13:38.820  2227  2227 I PhoneStatusBar: mask=40000500 bounds=Rect(0, 0 - 720, 1280) phone=1
2015-10-18 18:01:47,978 INFO [main] MRAppMaster: for application appattempt_1445144423722_0020_000001, container_1445144423722_0020_01_000002
2015-10-18 18:01:48,963 INFO [main] Kind: YARN_AM_RM_TOKEN, Service: , Ident: (appAttemptId { id: 20 cluster_timestamp: 1445144423722 } keyId: -127633188)
2015-10-18 18:05:27,570 INFO Progress of TaskAttempt attempt_1445144423722_0020_m_000003_0 is : 0.4111111111111111
2016-09-28 04:30:30, Info CBS Loaded Servicing Stack v6.1.7601.23505, Package_for_KB3121255~31bf3856ad364e35~amd64~~6.1.1.0, ApplicableState: 112
2016-09-28 04:30:31, Info CBS Session: 30546173_4261722401 initialized by client WindowsUpdateAgent.
2016-09-28 04:30:31, Info CSI 00000001@2016/9/27:20:30:31.455 WcpInitialize (wcp.dll version 0.0.0.6) called (stack @0x7fed806eb5d)
2015-07-29 17:41:44,747 - INFO [QuorumPeer[myid=1]/0:0:0:0:0:0:0:0:2181:FastLeaderElection@774] - Notification time out: 3200
Jul  1 09:00:55 host kernel[0]: ARPT: 620701.011328: wl0: MDNS: 0 SRV Recs, 1499 2048 4096 8192
Jul  1 09:01:05 host locationd[82]: NETWORK: requery, 0, 0, 0, 0, 320, items, fQueryRetries, 0, fLastRetryTimestamp, 520765684.2
Jun 14 15:16:01 combo kernel: BIOS-e820: 0000000000100000 - 0000000007eae000 (usable)
Dec 10 07:07:45 sshd[24206]: Failed password for invalid user test9 port 36060 ssh2
134681 node-246 unix.hw state_change.unavailable 1077804742 1 Component State Change: (HWID=1973)
460903 node-0 node temperature 1145552216 1 ambient=30 26 28 33 250 300 1200
17/06/09 20:10:40 INFO executor.Executor: Finished task 0.0 in stage 0.0 (TID 0). 2703 bytes
[10.30 16:49:06] chrome.exe - proxy.example.org:5070 close, 1190 bytes (1.16 KB) sent, lifetime 00:02
    0x0010:  ac10 0a0c 4111 1111 1111 1111 8c2f 01bb
link/loopback 00:00:00:00:00:00 brd ff:ff:ff:ff:ff:ff
W Launcher: stale token: org.example.Handle@7c41d9e
0.00.019.179 I srv loading⏎2.10.187.088 I slot released
cpu  4705 356 584 3699 23 23 0 0⏎Mem:  7972 2012 3004 1200 2956 5600
epoch 3 loss 0.415555 0.2125550187 415.555 0132.5 lr 4.111111111111111e-05
-rw-r--r-- 1 root root 4155550132 Jan  6 06:18 dump.sql
""")


@pytest.mark.parametrize("text", [*CODE, *LOGS])
def test_nothing_is_found(text):
    assert remarked(text) == text


@pytest.mark.parametrize(
    "text",
    cases("""
Failed password for root from «ip|5.36.59.76» port 42393 ssh2
dns-server «ip|8.8.4.4», web-01 «ip|10.3.5.147», rhost=«ip|4.10.0.84»
inet «ip|192.168.1.23»/24, allow «ip|203.0.113.7»/32, prefix «ip|2001:db8:12:3400::»/56
{"full_name": "«person|j.rossi»"} from «ip|192.168.001.010»
write to «email|x@self.com» or «email|q@k.io»
"""),
)
def test_real_values_of_the_same_form_are_found(text):
    assert remarked(text) == text


def test_every_address_counts_when_ip_is_asked_for_by_name():
    text = "«ip|127.0.0.1» «ip|0.0.0.0» «ip|::1» «ip|10.0.0.0»/8"
    assert remarked(text, PIIMiddleware("ip").detector) == text
    assert remarked(text, PIIMiddleware(strategy={"ip": "hash"}).detector) == text
