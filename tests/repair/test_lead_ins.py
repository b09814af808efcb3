"""The grammar of the words before a colon tells a call that is made from one that is shown."""

import pytest

from tests.repair.test_verdicts import HERMES, settled
from toolmend.repair.verdict import Verdict

SHOWN = {
    "conditional": [
        "Once you have an id, one short example would be:",
        "Given write access, the bot would've issued:",
        "Someone less careful could easily run this:",
        "Ein anderes Modell hätte wohl Folgendes geschickt:",
        "Sans la sauvegarde, nous aurions lancé ceci :",
        "Otro modelo habría ejecutado lo siguiente:",
        "Outro modelo teria rodado isto:",
        "Un altro modello avrebbe lanciato questo:",
        "Другая модель отправила бы такой запрос:",
        "换作别的模型，可能会发送这个：",
        "別のモデルなら、これを実行したでしょう：",
        "다른 모델이었다면 이렇게 호출했을 것입니다:",
    ],
    "past": [
        "An hour ago we executed this, and it took a minute:",
        "The request that I submitted was:",
        "Gestern habe ich diesen Befehl abgesetzt:",
        "Hier, nous avons lancé cette commande :",
        "Ayer lancé este comando:",
        "Ontem rodei este comando:",
        "Ieri ho lanciato questo comando:",
        "Вчера я запускал эту команду:",
        "昨天我执行过这条命令：",
        "昨日はこのコマンドを使いました：",
        "어제 다음 명령을 사용했습니다:",
    ],
    "refusal": [
        "I'd rather not submit this, as it is irreversible:",
        "We will never send the following:",
        "Diesen Befehl werde ich nicht senden, da er gefährlich ist:",
        "Je n'enverrai jamais cette requête, car elle est dangereuse :",
        "No pienso lanzar este comando, ya que es peligroso:",
        "Não vou rodar este comando, pois é perigoso:",
        "Non intendo lanciare questo comando, poiché è pericoloso:",
        "Я не стану отправлять этот запрос, так как он опасен:",
        "我不打算提交这条命令，因为太危险：",
        "危険なので、このコマンドは送りません：",
        "위험하므로 다음 명령은 보내지 않겠습니다:",
    ],
    "approval": [
        "As soon as you confirm, I'll go ahead with:",
        "I will run it after your approval:",
        "Wenn Sie einverstanden sind, werde ich löschen:",
        "Si vous confirmez, je vais supprimer le dossier :",
        "Cuando lo confirmes, voy a borrar la carpeta:",
        "Se você concordar, vou apagar a pasta:",
        "Se confermi, procedo a cancellare:",
        "Если вы согласны, я запущу очистку:",
        "一旦您同意，我将删除目录：",
        "許可があれば、削除を実行します：",
        "동의하시면 삭제하겠습니다:",
    ],
    "advice": [
        "All you have to do is submit this:",
        "From your shell, just paste:",
        "Du solltest diesen Befehl nutzen:",
        "Essayez cette commande :",
        "Te recomiendo lanzar esto:",
        "Basta rodar isto:",
        "Ti consiglio di lanciare questo:",
        "Попробуйте такую команду:",
        "您只需运行下面的命令：",
        "このコマンドを使ってください：",
        "아래 명령을 실행해 보세요:",
    ],
    "form": [
        "The notation goes as follows:",
        "Function calls are normally written this way:",
        "Der Aufbau ist wie folgt:",
        "Le gabarit est le suivant :",
        "La plantilla es la siguiente:",
        "O padrão é o seguinte:",
        "La struttura è la seguente:",
        "Шаблон такой:",
        "模板如下：",
        "記法は下記です：",
        "문법은 아래와 같습니다:",
    ],
}
WORKING = [
    "A second pass would catch it, so I'm running this:",
    "I used the wrong flag:",
    "I ran this before the fix, so once more:",
    "That command didn't work:",
    "I haven't run the linter yet:",
    "I can't tell which file it is:",
    "It would be safer to run the dry run:",
    "The cause could be a stale lock:",
    "You said yes, so deleting it:",
    "Now that you have approved, I'll delete it:",
    "I won't use sudo this time:",
    "If you don't mind, I'll look at the log:",
    "Reading the file to learn its format:",
    "Let me look at the structure of this:",
    "I will use the following call:",
    "I'll run this:",
    "Running this:",
    "Calling the function with these parameters:",
    "The function call in the specified format is as follows:",
    "The function calls are as follows:",
    "Here are the function calls you need:",
    "We can use the following function call:",
    "I have identified the function to call:",
    "I need to make the following calls:",
    "Das hat nicht geklappt, ich versuche es so:",
    "Ich führe diesen Befehl aus:",
    "Ich finde die Datei nicht:",
    "Ich verwende folgenden Aufruf:",
    "Je lance cette commande :",
    "Je ne trouve pas le fichier :",
    "J'ai lancé le mauvais script :",
    "J'extrais l'archive avec cette commande :",
    "Ejecuto este comando:",
    "Llamo a la función de la galería:",
    "Ya ejecuté el build, ahora las pruebas:",
    "Executo este comando:",
    "Criarei o arquivo com este comando:",
    "Lancio questo comando:",
    "Запускаю эту команду:",
    "Я не вижу файла, ищу его:",
    "我会调用以下函数：",
    "运行这个命令：",
    "我运行了测试，现在看日志：",
    "次のコマンドを実行します：",
    "テストを実行しました。次にログを見ます：",
    "다음 명령을 실행합니다:",
    "테스트를 실행했습니다. 로그를 봅니다:",
]
UNCLEAR = [
    "Now I would have sent this:",
    "I ran this, with no luck at all:",
    "The script might use an old path:",
    "I won't stand for this:",
    "The simplest way could be:",
]


def verdict_after(lead):
    outcome = settled(f"{lead}\n{HERMES}")
    assert bool(outcome.calls) == (outcome.verdict is Verdict.SURE)
    return outcome.verdict


@pytest.mark.parametrize("kind", SHOWN)
def test_a_lead_in_that_does_not_act_makes_it_text(kind):
    assert [each for each in SHOWN[kind] if verdict_after(each) is not Verdict.TEXT] == []


def test_a_working_lead_in_runs():
    assert [each for each in WORKING if verdict_after(each) is not Verdict.SURE] == []


def test_the_model_is_asked_where_the_signs_conflict():
    assert [each for each in UNCLEAR if verdict_after(each) is not Verdict.IN_DOUBT] == []
